// A module-federation container without a bundler: JupyterLab calls init, then get.
// This folder is not called "static", which browsers are told to keep for ever, across upgrades.
(() => {
  const here = document.currentScript.src;
  const names = ['apputils', 'coreutils', 'filebrowser', 'launcher', 'notebook', 'services', 'ui-components'];
  const packages = [...names.map(name => `@jupyterlab/${name}`), '@lumino/widgets'];
  let scope;

  async function shared(name) {
    const versions = Object.values(scope[name]);
    const entry = versions.find(version => version.loaded) ?? versions[0];
    return (await entry.get())();
  }

  (window._JUPYTERLAB ||= {})['abc-lab'] = {
    init(sharedScope) {
      scope = sharedScope;
    },
    async get() {
      const lab = Object.assign({}, ...(await Promise.all(packages.map(shared))));
      const { createPlugin } = await import(new URL('plugin.js', here));
      return () => ({ __esModule: true, default: [createPlugin(lab)] });
    }
  };
})();
