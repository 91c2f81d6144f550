// What a notebook that uses abc_lab gains: a button for its record, and help for its monitor.
const MEASURES = /\.(submit|bisect|watch)\(/;

export const source = cell => cell.model.sharedModel.getSource();

function usesAbcLab(panel) {
  const code = panel.content.widgets.map(source).join('\n');
  return /\babc_lab\b/.test(code) && !code.includes('open_record(');
}

// Its reply comes when all requests before it are done or dropped.
const caughtUp = kernel => kernel.requestExecute({ code: '', silent: true }).done;

// A page that was just opened knows no running cell, and itself keeps the kernel busy for a moment.
export async function isRunning(panel) {
  const kernel = panel?.sessionContext?.session?.kernel;
  if (!kernel) return false;
  if ([...panel.model.cells].some(cell => cell.executionState === 'running')) return true;
  if (kernel.status !== 'busy') return false;
  return Promise.race([caughtUp(kernel).then(() => false), new Promise(end => setTimeout(end, 5000, true))]);
}

// We save by ourselves. JupyterLab takes a save that overlaps the user's for someone else's change
// to the file, and cannot rename a file that it is saving.
function takeTurns(context) {
  let last = Promise.resolve();
  for (const name of ['save', 'rename']) {
    const method = context[name].bind(context);
    context[name] = (...given) => (last = last.catch(() => {}).then(() => method(...given)));
  }
}

export function extendNotebook(lab, panel, actions) {
  takeTurns(panel.context);
  saveBeforeTheNight(lab, panel);
  followExecution(lab, panel);
  const button = new lab.ToolbarButton({
    label: 'Keep as record',
    tooltip: 'Save this notebook and its HTML beside the runs, with their provenance',
    onClick: () => actions.keep({ notebook: panel.context.localPath })
  });
  const update = () => button.setHidden(!usesAbcLab(panel));
  button.hide();
  panel.toolbar.insertItem(10, 'abc-lab-record', button);
  panel.context.ready.then(update);
  panel.sessionContext.statusChanged.connect((_, status) => status === 'idle' && update());
  return button;
}

// The night runs the file. A kernel can neither save it, nor learn that it was renamed.
function saveBeforeTheNight({ PathExt }, panel) {
  let isSaved = false;
  const intercept = async event => {
    const button = event.target.closest?.('.abc-monitor-night');
    if (!button || isSaved) return;
    event.stopPropagation();
    await panel.context.save();
    const name = button.closest('.abc-monitor').querySelector('.abc-monitor-notebook input');
    name.value = PathExt.basename(panel.context.localPath);
    name.dispatchEvent(new Event('input', { bubbles: true }));
    isSaved = true;
    button.click();
    isSaved = false;
  };
  panel.node.addEventListener('click', intercept, { capture: true });
}

// Saves what is run, since the runs outlive the page, and keeps the monitor in sight.
function followExecution({ NotebookActions }, panel) {
  const { content: notebook, sessionContext } = panel;
  const waiting = new Set(); // the cells that were sent to the kernel and have not ended
  let timer, hasFailed;
  let saved, interrupted; // the request of the last monitor to which that was done

  const cellOf = id => notebook.widgets.find(cell => cell.outputArea?.future?.msg.header.msg_id === id);
  const keep = () => {
    clearTimeout(timer); // Run All sends all cells at once, and one save does for them.
    const { context } = panel;
    timer = setTimeout(() => usesAbcLab(panel) && context.contentsModel.writable && context.save());
  };

  // Run All selects the last cell. Whoever has selected another is left in peace.
  function show(cell, alignment) {
    const isAtTheEnd = notebook.activeCell === notebook.widgets.at(-1) && notebook.mode === 'command';
    // Not scrollToCell, which would put the cursor into the cell.
    if (isAtTheEnd && !hasFailed && usesAbcLab(panel)) notebook.scrollToItem(notebook.widgets.indexOf(cell), alignment);
  }

  // After a reload or a second Run All, the cells wait behind a monitor that no cell shows.
  // Interrupting it stops no run, but empties the kernel's queue, so the cells are sent again.
  async function attach() {
    const cells = notebook.widgets.filter(cell => waiting.has(cell));
    const { kernel } = sessionContext.session;
    await kernel.interrupt();
    await caughtUp(kernel);
    await NotebookActions.runCells(notebook, cells, sessionContext);
  }

  NotebookActions.executionScheduled.connect((_, { notebook: owner, cell }) => {
    if (owner !== notebook) return; // Not the cell's parent, which it lacks until it is drawn.
    waiting.add(cell);
    hasFailed = false;
    if (MEASURES.test(source(cell)) || cell.model.metadata.tags?.includes('parameters')) keep();
  }, panel);

  NotebookActions.executed.connect((_, { cell, error }) => {
    // The kernel drops the cells behind an error, which then fail without a name. It runs those
    // that a slow browser sends later, and their errors must not draw the view from the cause.
    if (!waiting.delete(cell) || !error?.errorName) return;
    show(cell, 'end');
    hasFailed = true;
  }, panel);

  sessionContext.iopubMessage.connect((_, { header, parent_header: parent, content }) => {
    const begun = header.msg_type === 'execute_input' && cellOf(parent.msg_id);
    if (begun && MEASURES.test(content.code)) show(begun, 'start');
    const request = content.metadata?.abc_lab_watching; // see LiveOutput.announce
    if (!request || request === interrupted) return;
    if (cellOf(request)) {
      if (saved !== request) keep();
      saved = request;
    } else if ([...waiting].some(cell => source(cell).includes('.watch('))) {
      interrupted = request;
      attach();
    }
  });
}
