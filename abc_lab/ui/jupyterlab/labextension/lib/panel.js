// The side panel, and the notices. Names and messages are only ever set as text, never as markup.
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
  const filter = Object.assign(part('filter jp-mod-styled', 'input'), {
    type: 'search', placeholder: 'Filter', ariaLabel: 'Filter', hidden: true, oninput: applyFilter
  });
  const again = Object.assign(part('again', 'button', lab.refreshIcon.element({ tag: 'span' })), {
    title: 'Search all folders again', onclick: () => refresh('all')
  });
  failure.hidden = true;

  const widget = new lab.Widget();
  widget.id = 'abc-lab-panel';
  widget.addClass('jp-SidePanel');
  widget.title.caption = 'Experiments';
  widget.onAfterShow = () => refresh('due');
  const header = part('header jp-SidePanel-header', 'div', element('h2', {}, 'Experiments'), again);
  widget.node.append(header, filter, failure, part('scroll', 'div', list, hint));

  function applyFilter() {
    for (const card of cards.values()) card.filter(filter.hidden ? '' : filter.value);
  }

  function show({ experiments, complete, unread }) {
    const paths = new Set(experiments.map(each => each.path));
    for (const [path, card] of cards) {
      if (paths.has(path)) continue;
      card.node.remove();
      cards.delete(path);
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
    const hints = [unread && `Reading ${unread} more…`, !complete && PARTLY, !experiments.length && NONE];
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

const CARD = `
  <div class="abc-lab-title"><div class="abc-lab-name"></div><div class="abc-lab-state"></div></div>
  <button name="reveal" title="Show the folder in the file browser"></button>
  <div class="abc-lab-bar" role="progressbar" aria-label="Runs"></div>
  <div class="abc-lab-progress"></div><div class="abc-lab-keys"></div>
  <details class="abc-lab-why"><summary>Why?</summary><div class="abc-lab-reasons"></div></details>
  <div class="abc-lab-problem"></div>
  <div class="abc-lab-stale"><div class="abc-lab-outdated"></div>
    <button name="tables" title="Write them anew">Save tables</button></div>
  <div class="abc-lab-buttons">
    <button name="open" title="Open the notebook that submitted it">Open</button>
    <button name="explore" title="Explore the results in a notebook">Explore</button>
    <button name="report" title="Write an interactive page to pass on, and show it">Report</button>
    <button name="record" title="Open the latest record"></button>
    <button name="keep" title="Keep its notebook, as last run, beside the runs">Keep record</button>
    <button name="cancel" title="Stop the runs, and keep what is measured">Cancel</button></div>`;

function createCard(actions, refresh) {
  let current;
  const node = Object.assign(part('card', 'li'), { innerHTML: CARD });
  const $ = name => node.querySelector(`.abc-lab-${name}, [name=${name}]`);
  $('bar').append(...STATUSES.map(status => part(status, 'span')));
  $('keys').append(...STATUSES.map(status => part(status, 'span')));
  node.onclick = ({ target }) => actions[target.name]?.(current).then(() => refresh());

  function show(experiment) {
    current = experiment;
    const { state, severity = 'alarm', bar = {}, done = 0, total = 0, reasons = [] } = experiment;
    Object.assign(node.dataset, { state, severity });
    setText($('name'), experiment.name);
    setText($('state'), outcomeOf(experiment));
    setText($('reveal'), experiment.path || '/');
    setText($('progress'), experiment.progress ?? '');
    setText($('reasons'), reasons.map(each => `• ${each}`).join('\n'));
    setText($('problem'), experiment.problems.join('\n'));
    setText($('outdated'), experiment.stale_tables ?? '');
    setText($('record'), experiment.record_label ?? '');
    STATUSES.forEach((status, at) => {
      const count = bar[status];
      $('bar').children[at].style.width = count ? `max(2px, ${(100 * count) / total}%)` : '0';
      setText($('keys').children[at], count ? `${count.toLocaleString('en')} ${status}` : '');
    });
    Object.assign($('bar'), { ariaValueNow: done, ariaValueMax: total, hidden: !total });
    $('why').hidden = !reasons.length;
    $('stale').hidden = !experiment.stale_tables;
    $('buttons').hidden = state === 'unreadable';
    $('explore').hidden = $('report').hidden = !done;
    $('cancel').hidden = !['running', 'stuck'].includes(state);
    $('keep').hidden = !total || !$('cancel').hidden || experiment.record_label === 'Record';
  }

  function explain() {
    $('why').open = true;
    node.scrollIntoView({ block: 'nearest' });
  }

  function filter(text) {
    const words = `${current.name} ${current.path} ${current.state} ${outcomeOf(current)}`.toLowerCase();
    node.hidden = !words.includes(text.trim().toLowerCase());
  }

  return { node, show, filter, explain };
}

// Says what became of an experiment, once that is known. An alarm stays until it is outdated;
// other news makes way for the next.
const KINDS = { ok: 'success', warning: 'warning', alarm: 'error' };
const MOST_ALARMS = 3;

export function createNotices({ Notification, PageConfig }, actions) {
  // The browser remembers when it first looked, and the latest news by folder. So it can tell what
  // has happened while the page was closed.
  const key = `abc-lab:news:${PageConfig.getOption('serverRoot')}`;
  const memory = JSON.parse(localStorage.getItem(key)) ?? { seen: {} };
  const shown = new Map(); // the notice, by folder, oldest first

  function dismiss(path) {
    if (shown.has(path)) Notification.dismiss(shown.get(path).id);
    shown.delete(path);
  }

  function announce(experiment) {
    const { path, outcome, severity, reasons, total } = experiment;
    const isAlarm = severity === 'alarm' && outcome !== 'cancelled';
    const rivals = [...shown].filter(([, notice]) => notice.isAlarm === isAlarm).reverse();
    rivals.slice(isAlarm ? MOST_ALARMS - 1 : 0).forEach(([each]) => dismiss(each));
    const labels = { ...(total && { explore: 'Explore' }), ...(reasons.length && { explain: 'Why?' }) };
    const id = Notification.emit(`${experiment.name}: ${outcome}, ${extent(experiment)}`, KINDS[severity], {
      autoClose: outcome === 'cancelled' ? 5000 : false,
      actions: Object.entries(labels).map(([name, label]) => ({ label, callback: () => actions[name](experiment) }))
    });
    shown.set(path, { id, isAlarm });
  }

  function update({ experiments, time }) {
    memory.since ??= Math.floor(time);
    for (const experiment of experiments.slice().reverse()) { // so that the latest stay
      const { path, state, started, outcome, severity, judged } = experiment;
      if (state === 'unreadable' || (state === 'finished' && !judged)) continue;
      const isNews = state !== 'running' || severity === 'alarm';
      const news = `${started} ${isNews ? `${state} ${outcome}` : ''}`;
      // A short experiment may start and end between two looks.
      const before = memory.seen[`/${path}`] ?? (started > memory.since ? '' : news);
      memory.seen[`/${path}`] = news;
      if (news === before) continue;
      dismiss(path);
      if (isNews) announce(experiment);
    }
    localStorage.setItem(key, JSON.stringify(memory));
  }

  return { update, memory };
}

function extent({ state, outcome, done, total, bar }) {
  const share = (part, whole) => `${part.toLocaleString('en')} of ${whole.toLocaleString('en')} runs`;
  if (state === 'running') return 'and the runs go on';
  if (!total) return 'before any run';
  return outcome.startsWith('wrong') ? `in ${share(bar.wrong + bar.disputed, done)}` : share(done, total);
}
