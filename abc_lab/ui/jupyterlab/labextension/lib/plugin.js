// Connects the launcher cards, the panel and the notices to JupyterLab.
import { createActions } from './actions.js';
import { createIcon } from './icons.js';
import { extendNotebooks } from './notebooks.js';
import { createNotices } from './notices.js';
import { createPanel, element } from './panel.js';

const CATEGORY = 'Benchmarks';
const SECONDS_WHILE_SHOWN = 2;
const SECONDS_WHILE_HIDDEN = 8;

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
      extendNotebooks(lab, app, actions);
      request('templates').then(
        ({ templates }) => addCards(lab, app, { launcher, palette, files }, templates, actions),
        error => console.warn('abc-lab has no launcher cards:', error)
      );
    }
  };
}

function createRequest({ ServerConnection, URLExt }, settings) {
  return async (route, { query, body } = {}) => {
    const url = URLExt.join(settings.baseUrl, 'abc-lab', route) + (query ? `?${query}` : '');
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
    const icon = createIcon(lab, name);
    app.commands.addCommand(command, {
      label: args => (args.isPalette ? `New ${name[0].toUpperCase()}${name.slice(1)} Notebook` : title),
      caption: description,
      icon: args => (args.isPalette ? undefined : icon),
      execute: args => actions.create(name, args.cwd ?? files?.model.path ?? '')
    });
    launcher?.add({ command, category: CATEGORY, categoryRank: 10, rank });
    palette?.addItem({ command, category: CATEGORY, args: { isPalette: true } });
  });
}

function addPanel(lab, app, files, request, actions) {
  const panel = createPanel(lab, actions, refresh);
  const explain = ({ path }) => {
    app.shell.activateById(panel.widget.id);
    panel.explain(path);
  };
  const announce = createNotices(lab, { ...actions, explain });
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
    try {
      const listing = await request('experiments', { query });
      if (mine !== latest) return;
      panel.show(listing);
      announce(listing);
    } catch (error) {
      if (mine !== latest) return;
      panel.fail(error.message);
    }
    const shown = panel.widget.isVisible && !document.hidden;
    timer = setTimeout(() => refresh(), 1000 * (shown ? SECONDS_WHILE_SHOWN : SECONDS_WHILE_HIDDEN));
  }

  app.shell.add(panel.widget, 'left', { rank: 250 });
  app.restored.then(() => refresh());
}
