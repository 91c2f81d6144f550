// What a notebook that uses abc_lab gains: a button for its record, and help for its monitor.
const MILLISECONDS_TO_QUEUE = 500; // Run All has sent every cell by then

const code = panel => [...panel.model.cells].map(cell => cell.sharedModel.getSource()).join('\n');

export function extendNotebooks(lab, app, actions) {
  app.docRegistry.addWidgetExtension('Notebook', {
    createNew(panel) {
      const button = addRecordButton(lab, panel, actions);
      saveBeforeTheNight(lab, panel);
      return button;
    }
  });
  watchAgainOnRerun(lab);
}

function addRecordButton({ ToolbarButton }, panel, actions) {
  const button = new ToolbarButton({
    label: 'Keep as record',
    tooltip: 'Save this notebook and its HTML beside the runs, with their provenance',
    className: 'abc-lab-keep-notebook',
    onClick: () => actions.keepNotebook(panel.context.localPath)
  });
  const update = () => {
    const text = code(panel);
    button.setHidden(!/\babc_lab\b/.test(text) || text.includes('open_record('));
  };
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

// Running a cell again clears its monitor, and then waits behind it, unseen. So the first watch is
// interrupted, which stops no run and empties the queue, and what was asked for is run afresh.
function watchAgainOnRerun({ NotebookActions }) {
  const asked = new Map(); // the cells of one Run All, by notebook

  async function runAfresh(notebook) {
    const { cells, clearsMonitor } = asked.get(notebook);
    asked.delete(notebook);
    const { sessionContext } = notebook.parent;
    const kernel = sessionContext?.session?.kernel;
    if (!clearsMonitor || kernel?.status !== 'busy') return;
    await kernel.interrupt();
    // Its reply comes when all before it are done or dropped.
    await kernel.requestExecute({ code: '', silent: true }).done;
    await NotebookActions.runCells(notebook, [...cells], sessionContext);
  }

  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    if (!asked.has(notebook)) {
      asked.set(notebook, { cells: new Set(), clearsMonitor: false });
      setTimeout(() => runAfresh(notebook), MILLISECONDS_TO_QUEUE);
    }
    const batch = asked.get(notebook);
    batch.cells.add(cell);
    batch.clearsMonitor ||= Boolean(cell.node.querySelector('.abc-monitor-cancel:enabled'));
  });
}
