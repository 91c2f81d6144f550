// What the cards and buttons do. A failure is shown in the server's own words.
export function createActions({ Dialog, Notification, showDialog, showErrorMessage }, app, request) {
  const open = path => app.commands.execute('docmanager:open', { path });
  const reveal = path => app.commands.execute('filebrowser:go-to-path', { path });
  const reported = (title, action) => async (...args) => {
    try {
      return await action(...args);
    } catch (error) {
      await showErrorMessage(title, error.message);
    }
  };

  const notebookOf = async path =>
    (await request('notebook', { query: new URLSearchParams({ path }) })).notebook;

  // The record is made of the file, so what is on the screen is saved first.
  async function keepRecord(body) {
    const shown = [...app.shell.widgets('main')].find(each => each.context?.localPath === body.notebook);
    if (shown?.sessionContext?.session?.kernel?.status === 'busy') {
      throw new Error('The notebook is still running. Keep it when its last cell has run.');
    }
    const edited = [...(shown?.model?.cells ?? [])].find(cell => cell.isDirty && cell.executionCount);
    if (edited) {
      throw new Error(
        `Cell [${edited.executionCount}] was changed after it ran, so the outputs are not its own. ` +
          'Run all cells first; that repeats no run that is measured.'
      );
    }
    await shown?.context.save();
    const notice = Notification.emit('Making the record…', 'in-progress', { autoClose: 600000 });
    try {
      return await open((await request('record', { body })).record);
    } finally {
      Notification.dismiss(notice);
    }
  }

  return {
    create: reported('Cannot create the notebook', async (template, folder) => {
      const { path } = await request('notebooks', { body: { template, folder } });
      const widget = await open(path);
      app.commands.execute('filebrowser:refresh');
      return widget;
    }),

    open: reported('Cannot open the experiment', async ({ path }) => {
      const notebook = await notebookOf(path);
      if (notebook) return open(notebook);
      Notification.info(`No saved notebook submits to ${path}, so here is its folder.`, {
        autoClose: 8000
      });
      return reveal(path);
    }),

    keep: reported('Cannot keep a record', async ({ path }) => {
      const notebook = await notebookOf(path);
      const isRecord = notebook?.startsWith(`${path}/records/`);
      if (notebook && !isRecord) return keepRecord({ notebook, path });
      throw new Error(`No saved notebook submits to ${path}. Open it, and choose Keep as record.`);
    }),

    keepNotebook: reported('Cannot keep a record', notebook => keepRecord({ notebook })),

    tables: reported('Cannot save the tables', ({ path }) => request('tables', { body: { path } })),

    reveal: reported('Cannot show the folder', ({ path }) => reveal(path)),

    record: reported('Cannot open the record', ({ record }) => open(record)),

    explore: reported('Cannot explore the experiment', async ({ path }) => {
      const notebook = await request('explore', { body: { path } });
      const widget = await open(notebook.path);
      await widget.context.ready;
      await widget.sessionContext.ready;
      // Only our own template runs unasked: the folder may be a stranger's.
      const cells = [...widget.model.cells].filter(cell => cell.type === 'code');
      const code = cells.map(cell => cell.sharedModel.getSource());
      if (app.shell.currentWidget === widget && code.join('\0') === notebook.code.join('\0')) {
        app.commands.execute('notebook:run-all-cells');
      }
    }),

    cancel: reported('Cannot cancel the experiment', async ({ name, path }) => {
      const { button } = await showDialog({
        title: `Cancel ${name}?`,
        body: 'What is measured stays. Running its notebook again makes the remaining runs.',
        defaultButton: 0,
        buttons: [
          Dialog.cancelButton({ label: 'Keep running' }),
          Dialog.warnButton({ label: 'Stop the runs' })
        ]
      });
      if (button.accept) await request('cancel', { body: { path } });
    })
  };
}
