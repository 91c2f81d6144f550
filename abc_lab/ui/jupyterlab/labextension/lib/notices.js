// Says what became of an experiment, once that is known. An alarm stays until it is outdated;
// other news makes way for the next.
const KINDS = { ok: 'success', warning: 'warning', alarm: 'error' };
const MOST_ALARMS = 3;

export function createNotices({ Notification }, actions) {
  const seen = new Map(); // the latest news, by folder
  const shown = new Map(); // the notice, by folder, oldest first
  let since;

  function dismiss(path) {
    if (shown.has(path)) Notification.dismiss(shown.get(path).id);
    shown.delete(path);
  }

  function announce(experiment) {
    const { path, name, outcome, severity, reasons, state, done, total, bar } = experiment;
    const isAlarm = severity === 'alarm' && outcome !== 'cancelled';
    const rivals = [...shown].filter(([, notice]) => notice.isAlarm === isAlarm);
    const staying = isAlarm ? MOST_ALARMS - 1 : 0;
    rivals.slice(0, Math.max(rivals.length - staying, 0)).forEach(([each]) => dismiss(each));
    const labels = { explore: 'Explore', ...(reasons.length ? { explain: 'Why?' } : {}) };
    const runs = `${done.toLocaleString('en')} of ${total.toLocaleString('en')} runs`;
    const suspect = outcome.startsWith('wrong') && `in ${(bar.wrong + bar.disputed).toLocaleString('en')} of ${done.toLocaleString('en')} runs`;
    const progress = state === 'running' ? 'and the runs go on' : suspect || runs;
    const id = Notification.emit(`${name}: ${outcome}, ${progress}`, KINDS[severity], {
      autoClose: outcome === 'cancelled' ? 5000 : false,
      actions: Object.entries(labels).map(([action, label]) => ({
        label,
        callback: () => actions[action](experiment)
      }))
    });
    shown.set(path, { id, isAlarm });
  }

  return ({ experiments, time }) => {
    since ??= time;
    for (const experiment of experiments) {
      const { path, state, started, outcome, severity, judged } = experiment;
      if (state === 'unreadable' || (state === 'finished' && !judged)) continue;
      const isNews = state !== 'running' || severity === 'alarm';
      const news = `${started} ${isNews ? `${state} ${outcome}` : ''}`;
      // A short experiment may start and end between two looks.
      const before = seen.get(path) ?? (started > since ? '' : news);
      seen.set(path, news);
      if (news === before) continue;
      dismiss(path);
      if (isNews) announce(experiment);
    }
  };
}
