// The side panel. Names and messages are only ever set as text, never as markup.
import { createIcon } from './icons.js';

const STATUSES = ['ok', 'unsolved', 'disputed', 'wrong', 'timeout', 'memout', 'error'];
const FILTER_FROM = 7;
const NONE = 'No experiments yet. Choose Benchmark in the launcher and run all its cells.';
const PARTLY = 'This folder is too large to search in full. Go near an experiment in the file ' +
  'browser, and it appears here.';

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const part = (name, tag = 'div', ...children) =>
  element(tag, { className: `abc-lab-${name}` }, ...children);

// Writing the same text again would drop the user's selection.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = !text;
}

export function createPanel(lab, actions, refresh) {
  const cards = new Map();
  const list = part('list', 'ul');
  const failure = part('failure');
  const hint = part('hint', 'div', 'Looking for experiments…');
  const filter = Object.assign(part('filter', 'input'), {
    type: 'search', placeholder: 'Filter', ariaLabel: 'Filter', hidden: true, oninput: applyFilter
  });
  const again = Object.assign(part('again', 'button', lab.refreshIcon.element({ tag: 'span' })), {
    title: 'Search all folders again', onclick: () => refresh('all')
  });
  failure.hidden = true;

  const widget = new lab.Widget();
  widget.id = 'abc-lab-panel';
  widget.title.icon = createIcon(lab, 'panel', { colour: 'jp-icon3' });
  widget.title.caption = 'Experiments';
  widget.onAfterShow = () => refresh('due');
  widget.node.append(
    part('header', 'div', element('h2', {}, 'Experiments'), again),
    filter,
    failure,
    part('scroll', 'div', list, hint)
  );

  function applyFilter() {
    for (const card of cards.values()) card.filter(filter.hidden ? '' : filter.value);
  }

  function show({ experiments, complete, unread }) {
    const paths = new Set(experiments.map(each => each.path));
    for (const [path, card] of cards) {
      if (!paths.has(path)) {
        card.node.remove();
        cards.delete(path);
      }
    }
    // Cards stay in the page, so that a refresh takes away no focus and no click.
    experiments.forEach((experiment, position) => {
      if (!cards.has(experiment.path)) cards.set(experiment.path, createCard(actions, refresh));
      const card = cards.get(experiment.path);
      card.show(experiment);
      const there = list.children[position] ?? null;
      if (there !== card.node) list.insertBefore(card.node, there);
    });
    filter.hidden = experiments.length < FILTER_FROM;
    applyFilter();
    setText(failure, '');
    const hints = [
      unread ? `Reading ${unread} more…` : '',
      complete ? '' : PARTLY,
      experiments.length || unread ? '' : NONE
    ];
    setText(hint, hints.find(Boolean) ?? '');
  }

  function fail(message) {
    setText(failure, `Not up to date. ${message}`);
    setText(hint, '');
  }

  return { widget, show, fail, explain: path => cards.get(path)?.explain() };
}

// An experiment is not called finished before its answers are checked.
function outcomeOf({ state, outcome = state, judged }) {
  if (state === 'finished' && !judged && outcome === state) return 'checking';
  return state === 'running' && outcome !== state ? `running, ${outcome}` : outcome;
}

function createCard(actions, refresh) {
  let current;
  const button = (action, label, title) => {
    const node = Object.assign(part(action, 'button', label), { title });
    node.onclick = async () => {
      node.disabled = ['cancel', 'keep', 'tables'].includes(action);
      await actions[action](current);
      node.disabled = false;
      refresh();
    };
    return node;
  };
  const [name, state, progress, problem] = ['name', 'state', 'progress', 'problem'].map(
    each => part(each)
  );
  const segments = STATUSES.map(status => part(status, 'span'));
  const keys = STATUSES.map(status => part(status, 'span'));
  const bar = Object.assign(part('bar', 'div', ...segments), { role: 'progressbar' });
  const folder = button('reveal', '', 'Show the folder in the file browser');
  const record = button('record', 'Record', 'Open the latest record');
  const keep = button('keep', 'Keep record', 'Keep its notebook, as last run, beside the runs');
  const cancel = button('cancel', 'Cancel', 'Stop the runs, and keep what is measured');
  const buttons = part(
    'buttons',
    'div',
    button('open', 'Open', 'Open the notebook that submitted it'),
    button('explore', 'Explore', 'Explore the results in a notebook'),
    record,
    keep,
    cancel
  );
  const title = part('title', 'div', name, state);
  const node = part('card', 'li', title, folder, bar, progress, part('keys', 'div', ...keys));
  const [reasons, outdated] = [part('reasons'), part('outdated')];
  const why = part('why', 'details', element('summary', {}, 'Why?'), reasons);
  const stale = part('stale', 'div', outdated, button('tables', 'Save tables', 'Write them anew'));
  node.append(why, problem, stale, buttons);

  function show(experiment) {
    current = experiment;
    const { bar: counts = {}, done = 0, total = 0 } = experiment;
    node.dataset.state = experiment.state;
    node.dataset.severity = experiment.severity ?? 'alarm';
    setText(name, experiment.name);
    setText(state, outcomeOf(experiment));
    setText(reasons, (experiment.reasons ?? []).map(each => `• ${each}`).join('\n'));
    setText(outdated, experiment.stale_tables ?? '');
    why.hidden = reasons.hidden;
    stale.hidden = outdated.hidden;
    setText(folder, experiment.path || '/');
    setText(progress, experiment.progress ?? '');
    setText(problem, experiment.problems.join('\n'));
    STATUSES.forEach((status, position) => {
      const count = counts[status];
      segments[position].style.width = count ? `max(2px, ${(100 * count) / total}%)` : '0';
      setText(keys[position], count ? `${count.toLocaleString('en')} ${status}` : '');
    });
    Object.assign(bar, { ariaLabel: 'Runs', ariaValueNow: done, ariaValueMax: total });
    bar.hidden = buttons.hidden = !total;
    const label = experiment.record_has_failed ? 'Failed record' : 'Record';
    setText(record, experiment.record ? (experiment.record_is_current ? label : 'Older record') : '');
    cancel.hidden = !['running', 'stuck'].includes(experiment.state);
    keep.hidden = !cancel.hidden || (experiment.record_is_current && !experiment.record_has_failed);
  }

  function explain() {
    why.open = true;
    node.scrollIntoView({ block: 'nearest' });
  }

  function filter(text) {
    const words = `${current.name} ${current.path} ${current.state} ${state.textContent}`.toLowerCase();
    node.hidden = !words.includes(text.trim().toLowerCase());
  }

  return { node, show, filter, explain };
}
