// Says when an experiment has ended, or needs the user.
const KINDS = { finished: 'success', cancelled: 'info', stopped: 'error', stuck: 'warning' };

export function createNotices({ Notification }, actions) {
  const seen = new Map();
  const shown = new Map(); // by folder, so that a new notice replaces the outdated one
  let since;

  return ({ experiments, time }) => {
    since ??= time;
    for (const experiment of experiments) {
      const { path, state, started, counts } = experiment;
      const key = `${started} ${path}`;
      // A short experiment may start and end between two looks.
      const before = seen.get(key) ?? (started > since ? 'running' : state);
      if (!(state in KINDS) && state !== 'running') continue;
      seen.set(key, state);
      if (state === before || state === 'running') continue;
      const kind = state === 'finished' && counts.error ? 'warning' : KINDS[state];
      if (shown.has(path)) Notification.dismiss(shown.get(path));
      const notice = Notification.emit(experiment.summary, kind, {
        autoClose: state === 'cancelled' ? 5000 : false,
        actions: [{ label: 'Explore', callback: () => actions.explore(experiment) }]
      });
      shown.set(path, notice);
    }
  };
}
