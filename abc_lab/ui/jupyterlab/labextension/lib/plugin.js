// Connects the launcher cards, the panel and the notices to JupyterLab.
import { createActions } from './actions.js';
import { extendNotebook } from './notebooks.js';
import { createNotices, createPanel, element } from './panel.js';

const CATEGORY = 'Benchmarks';
const SECONDS_WHILE_SHOWN = 2;
const SECONDS_WHILE_HIDDEN = 8;
// Line drawings on a 24 x 24 grid. JupyterLab colours them by class, so they follow the theme.
const DRAWINGS = {
  benchmark: 'M12 6a7.5 7.5 0 1 0 .01 0M9.5 2.5h5M12 2.5V6M12 13.5l3-3.5M18 7.5l1.5-1.5',
  explore: 'M10.5 3.5a7 7 0 1 0 .01 0M15.5 15.5l5.5 5.5M7.5 13v-2M10.5 13V7.5M13.5 13V9.5',
  compare: 'M3.5 3v17.5H21M6.5 17.5l13-13M9 9.5h.01M12.5 6h.01M15 15h.01M18.5 12h.01',
  nightly: 'M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z',
  race: 'M5.5 21V3.5M5.5 4.5h13l-3 4 3 4h-13',
  bisect: 'M2.5 12h6M15.5 12h6M12 8.5a3.5 3.5 0 1 0 .01 0M12 3v2.5M12 18.5V21',
  paper: 'M6 3h8.5L19 7.5V21H6zM14 3v5h5M9 12.5h7M9 16.5h7',
  select: 'M3.5 4.5h17l-6.5 8v6l-4 2v-8z'
};

export function createPlugin(lab) {
  return {
    id: 'abc-lab:plugin',
    description: 'Launcher cards and a panel of experiments for abc_lab.',
    autoStart: true,
    optional: [lab.ILauncher, lab.ICommandPalette, lab.IDefaultFileBrowser],
    activate(app, launcher, palette, files) {
      const href = new URL('style.css', import.meta.url);
      document.head.append(element('link', { rel: 'stylesheet', href }));
      const request = createRequest(lab, app.serviceManager.serverSettings);
      const actions = createActions(lab, app, request);
      addPanel(lab, app, files, request, actions);
      app.docRegistry.addWidgetExtension('Notebook', { createNew: panel => extendNotebook(lab, panel, actions) });
      files?.node.addEventListener('dblclick', event => openArchive(files, event, actions), { capture: true });
      request('templates').then(
        ({ templates }) => addCards(lab, app, { launcher, palette, files }, templates, actions),
        error => console.warn('abc-lab has no launcher cards:', error)
      );
    }
  };
}

function createIcon({ LabIcon }, name, colour) {
  return new LabIcon({
    name: `abc-lab:${name}`,
    svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24" fill="none">
      <path class="${colour}" d="${DRAWINGS[name] ?? DRAWINGS.benchmark}" stroke="#616161"
        stroke-width="1.8" stroke-linecap="round" stroke-linejoin="round"/></svg>`
  });
}

// JupyterLab would fetch the whole file, only to say that it is no text.
function openArchive(files, event, actions) {
  const item = files.modelForClick(event);
  if (item?.type !== 'file' || !item.name.endsWith('.zip')) return;
  event.stopPropagation();
  actions.explore(item);
}

function createRequest({ ServerConnection }, settings) {
  return async (route, body) => {
    const url = `${settings.baseUrl}abc-lab/${route}`;
    const init = body ? { method: 'POST', body: JSON.stringify(body) } : {};
    const response = await ServerConnection.makeRequest(url, init, settings);
    if (response.ok) return response.json();
    const reply = await response.json().catch(() => ({}));
    const absent = 'The server has not loaded abc_lab. Restart JupyterLab after installing it.';
    throw new Error(reply.message ?? (response.status === 404 ? absent : response.statusText));
  };
}

function addCards(lab, app, { launcher, palette, files }, templates, actions) {
  templates.forEach(({ name, title, description }, rank) => {
    const command = `abc-lab:new-${name}`;
    const icon = createIcon(lab, name, 'jp-icon-brand1');
    app.commands.addCommand(command, {
      label: args => (args.isPalette ? `New ${name[0].toUpperCase()}${name.slice(1)} Notebook` : title),
      caption: description,
      icon: args => (args.isPalette ? undefined : icon),
      execute: args => actions.create({ template: name, path: args.cwd ?? files?.model.path ?? '' })
    });
    launcher?.add({ command, category: CATEGORY, categoryRank: 10, rank });
    palette?.addItem({ command, category: CATEGORY, args: { isPalette: true } });
  });
}

function addPanel(lab, app, files, request, actions) {
  const panel = createPanel(lab, actions, refresh);
  panel.widget.title.icon = createIcon(lab, 'panel', 'jp-icon3');
  const explain = ({ path }) => {
    app.shell.activateById(panel.widget.id);
    panel.explain(path);
  };
  const notices = createNotices(lab, { ...actions, explain });
  let timer;
  let latest = 0;

  // New experiments appear where the user works, so only there is looked at on every refresh.
  function foldersInUse() {
    const paths = [...app.shell.widgets('main')].map(widget => widget.context?.localPath);
    const notebooks = paths.filter(path => path?.endsWith('.ipynb'));
    return new Set([files?.model.path ?? '', ...notebooks.map(lab.PathExt.dirname)]);
  }

  async function refresh(search = panel.widget.isVisible ? 'due' : 'near') {
    const mine = ++latest;
    clearTimeout(timer);
    const query = new URLSearchParams([...foldersInUse()].map(folder => ['near', folder]));
    query.set('search', search);
    query.set('since', notices.memory.since ?? '');
    try {
      const listing = await request(`experiments?${query}`);
      if (mine !== latest) return;
      panel.show(listing);
      notices.update(listing);
    } catch (error) {
      if (mine !== latest) return;
      panel.fail(error.message);
    }
    const shown = panel.widget.isVisible && !document.hidden;
    timer = setTimeout(() => refresh(), 1000 * (shown ? SECONDS_WHILE_SHOWN : SECONDS_WHILE_HIDDEN));
  }

  app.shell.add(panel.widget, 'left', { rank: 250 });
  app.restored.then(() => refresh('due'));
}
