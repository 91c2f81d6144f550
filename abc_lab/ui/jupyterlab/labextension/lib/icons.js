// Line drawings on a 24 x 24 grid. JupyterLab colours them by class, so they follow the theme.
const DRAWINGS = {
  benchmark: 'M12 6a7.5 7.5 0 1 0 .01 0M9.5 2.5h5M12 2.5V6M12 13.5l3-3.5M18 7.5l1.5-1.5',
  explore: 'M10.5 3.5a7 7 0 1 0 .01 0M15.5 15.5l5.5 5.5M7.5 13v-2M10.5 13V7.5M13.5 13V9.5',
  compare: 'M3.5 3v17.5H21M6.5 17.5l13-13M9 9.5h.01M12.5 6h.01M15 15h.01M18.5 12h.01',
  nightly: 'M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z',
  race: 'M5.5 21V3.5M5.5 4.5h13l-3 4 3 4h-13',
  bisect: 'M2.5 12h6M15.5 12h6M12 8.5a3.5 3.5 0 1 0 .01 0M12 3v2.5M12 18.5V21',
  paper: 'M6 3h8.5L19 7.5V21H6zM14 3v5h5M9 12.5h7M9 16.5h7',
  select: 'M3.5 4.5h17l-6.5 8v6l-4 2v-8z'
};

export function createIcon({ LabIcon }, name, { colour = 'jp-icon-brand1' } = {}) {
  const path = DRAWINGS[name] ?? DRAWINGS.benchmark;
  return new LabIcon({
    name: `abc-lab:${name}`,
    svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24" fill="none">
      <path class="${colour}" d="${path}" stroke="#616161" stroke-width="1.8"
        stroke-linecap="round" stroke-linejoin="round"/></svg>`
  });
}
