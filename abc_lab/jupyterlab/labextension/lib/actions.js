// What the cards and buttons do. A failure is shown in the server's own words.
export function createActions({ Dialog, showDialog, showErrorMessage }, app, request) {
  const open = path => app.commands.execute('docmanager:open', { path });
  const reveal = path => app.commands.execute('filebrowser:go-to-path', { path });
  const reported = (title, action) => async (...args) => {
    try {
      return await action(...args);
    } catch (error) {
      await showErrorMessage(title, error.message);
    }
  };

  return {
    create: reported('Cannot create the notebook', async (template, folder) => {
      const { path } = await request('notebooks', { body: { template, folder } });
      const widget = await open(path);
      app.commands.execute('filebrowser:refresh');
      return widget;
    }),

    open: reported('Cannot open the experiment', async ({ path }) => {
      const { notebook } = await request('notebook', { query: new URLSearchParams({ path }) });
      return notebook ? open(notebook) : reveal(path);
    }),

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
