// What the cards and buttons do. A failure is shown in the server's own words.
import { isRunning, source } from './notebooks.js';

export function createActions(lab, app, request) {
  const { Dialog, Notification } = lab;
  const open = path => app.commands.execute('docmanager:open', { path });
  const reveal = path => app.commands.execute('filebrowser:go-to-path', { path });
  const notebookOf = async path => (await request(`notebook?${new URLSearchParams({ path })}`)).notebook;
  const underWay = new Set(); // so that a double click acts once

  const reported = (title, action) => async target => {
    const key = `${title} ${target.notebook ?? target.path}`;
    if (underWay.has(key)) return;
    underWay.add(key);
    try {
      return await action(target);
    } catch (error) {
      await lab.showErrorMessage(title, error.message);
    } finally {
      underWay.delete(key);
    }
  };

  // Has the server write a record or a report, and gives its path.
  async function make(what, body) {
    const notice = Notification.emit(`Making the ${what}…`, 'in-progress', { autoClose: 600000 });
    return (await request(what, body).finally(() => Notification.dismiss(notice)))[what];
  }

  return {
    create: reported('Cannot create the notebook', async ({ template, path }) => {
      const widget = await open((await request('notebooks', { template, folder: path })).path);
      app.commands.execute('filebrowser:refresh');
      return widget;
    }),

    open: reported('Cannot open the experiment', async ({ path }) => {
      const notebook = await notebookOf(path);
      if (notebook) return open(notebook);
      Notification.info(`No saved notebook submits to ${path}, so here is its folder.`, { autoClose: 8000 });
      return reveal(path);
    }),

    // A card knows the folder, and the toolbar the notebook.
    keep: reported('Cannot keep a record', async ({ path, notebook }) => {
      notebook ??= await notebookOf(path);
      if (!notebook || notebook.startsWith(`${path}/records/`)) {
        throw new Error(`No saved notebook submits to ${path}. Open it, and choose Keep as record.`);
      }
      const shown = [...app.shell.widgets('main')].find(each => each.context?.localPath === notebook);
      if (await isRunning(shown)) {
        throw new Error('The notebook is still running. Keep it when its last cell has run.');
      }
      const edited = [...(shown?.model?.cells ?? [])].find(cell => cell.isDirty && cell.executionCount);
      if (edited) {
        throw new Error(
          `Cell [${edited.executionCount}] was changed after it ran, so the outputs are not its own. ` +
            'Run all cells first; that repeats no run that is measured.'
        );
      }
      if (shown) await shown.context.save(); // The record is made of the file.
      return open(await make('record', { notebook, path }));
    }),

    // JupyterLab's own viewer would not run its scripts. In the sandbox they cannot reach the server.
    report: reported('Cannot make the report', async ({ name, path }) => {
      const content = new lab.IFrame({ sandbox: ['allow-scripts', 'allow-downloads'] });
      content.url = await app.serviceManager.contents.getDownloadUrl(await make('report', { path }));
      content.title.label = `Report of ${name}`;
      app.shell.add(new lab.MainAreaWidget({ content }), 'main');
    }),

    tables: reported('Cannot save the tables', ({ path }) => request('tables', { path })),

    reveal: reported('Cannot show the folder', ({ path }) => reveal(path)),

    record: reported('Cannot open the record', ({ record }) => open(record)),

    explore: reported('Cannot explore the results', async ({ path }) => {
      const notebook = await request('explore', { path });
      const { context, content, sessionContext } = await open(notebook.path);
      await Promise.all([context.ready, sessionContext.ready]);
      // Only our own template runs unasked: the folder may be a stranger's.
      const code = content.widgets.filter(cell => cell.model.type === 'code').map(source);
      if (code.join('\0') === notebook.code.join('\0')) {
        lab.NotebookActions.runCells(content, content.widgets, sessionContext);
      }
    }),

    cancel: reported('Cannot cancel the experiment', async ({ name, path }) => {
      const { button } = await lab.showDialog({
        title: `Cancel ${name}?`,
        body: 'What is measured stays. Running its notebook again makes the remaining runs.',
        defaultButton: 0,
        buttons: [Dialog.cancelButton({ label: 'Keep running' }), Dialog.warnButton({ label: 'Stop the runs' })]
      });
      if (button.accept) await request('cancel', { path });
    })
  };
}
