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
