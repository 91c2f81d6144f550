// Draws the view that the address names. Names and logs only ever become text nodes, or are escaped.
const find = selector => document.querySelector(selector);
const [main, dialog] = [find('main'), find('dialog')];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const escaped = text => String(text ?? '').replace(/[&<>"']/g, sign => `&#${sign.charCodeAt(0)};`);
const note = text => element('p', { className: 'note' }, text);

async function unpacked(id) {
  const bytes = Uint8Array.from(atob(find(`#${id}`).textContent), sign => sign.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).text();
}
async function library(id) {
  return URL.createObjectURL(new Blob([await unpacked(id)], { type: 'text/javascript' }));
}

const data = JSON.parse(await unpacked('data'));
const { jQuery } = await import(await library('tables'));
const { runs, configurations } = data;
const names = { ...data.names, configuration: configurations };
const everyRun = runs.instance.map((_, run) => run);
const shortened = new Set(runs.shortened);
const nameOf = (kind, run) => names[kind][runs[kind][run]];
const dark = matchMedia('(prefers-color-scheme: dark)');

// The address holds the whole view.
const state = () => new URLSearchParams(location.hash.slice(1));
const isHidden = name => state().getAll('hide').includes(name);
function address(changes, fresh = false) {
  const next = fresh ? new URLSearchParams(state().getAll('hide').map(n => ['hide', n])) : state();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat()) if (value !== '') next.append(key, value);
  }
  return `#${next}`;
}
const go = changes => (location.hash = address(changes));
const link = (text, href) => `<a href="${escaped(href)}">${escaped(text)}</a>`;

// For sorting and typing, which the table shows by itself.
function remember(changes) {
  history.replaceState(null, '', address(changes));
  drawn = address({ run: '' });
}

function menu(key, title, choices, fallback = '') {
  const options = choices.map(value => element('option', { value }, value || 'all'));
  const select = element('select', { id: key, onchange: () => go({ [key]: select.value }) }, ...options);
  select.value = state().get(key) ?? fallback;
  return element('label', {}, `${title} `, select);
}

function table(key, rows, columns, options = {}) {
  const order = state().has(key) ? [state().get(key).split(' ')] : [];
  const node = main.appendChild(element('table', { className: 'display compact', id: key }));
  const settings = { data: rows, columns, order, pageLength: 50, autoWidth: false, ...options };
  const made = jQuery(node).DataTable({ layout: { topStart: null, topEnd: null }, ...settings });
  made.on('order', () => remember({ [key]: made.order()[0]?.join(' ') ?? '' }));
  return made;
}

function showSummary() {
  main.append(element('ul', {}, ...data.findings.map(text => element('li', {}, text))));
  data.tables.forEach(({ title, columns, cells, notes, by, names: rowNames }, number) => {
    const rows = cells.map((_, row) => row);
    const shown = columns.map(([heading, value], at) => ({
      title: escaped(`${heading} ${value}`),
      visible: !(at && by === 'group' && isHidden(heading)),
      type: at ? 'num' : 'string',
      data: row => row,
      render(row, use) {
        const text = cells[row][at];
        if (use !== 'display') return at ? parseFloat(text.replace(/^[^\d-]+|,/g, '')) || 0 : escaped(text);
        if (!names[by].includes(rowNames[row]) || !everyRun.length) return escaped(text);
        const own = at && by === 'group' ? { configuration: heading } : {};
        return link(text, address({ view: 'runs', [by]: rowNames[row], ...own }, true));
      }
    }));
    main.append(element('h2', {}, title));
    const kept = rows.filter(row => by === 'group' || !isHidden(rowNames[row]));
    table(`sort${number}`, kept, shown, { paging: kept.length > 50, info: false });
    const rest = element('details', {}, element('summary', {}, 'More notes'), ...notes.slice(3).map(note));
    main.append(...notes.slice(0, 3).map(note), notes.length > 3 ? rest : '');
  });
  if (state().has('hide')) main.append(note('The numbers are still those of all configurations.'));
}

// By title: a run's value, and whether it sorts as a number.
const FACTS = {
  instance: [run => nameOf('instance', run)],
  configuration: [run => nameOf('configuration', run)],
  repetition: [run => runs.repetition[run], true],
  outcome: [run => runs.outcome[run]],
  answer: [run => runs.answer[run]],
  cost: [run => runs.objective[run], true],
  value: [run => runs.answer_value[run], true],
  check: [run => runs.checked[run]],
  'time (s)': [run => runs.time[run]?.toFixed(3), true],
  'memory (MiB)': [run => runs.memory[run]?.toFixed(1), true],
  log: [run => (shortened.has(run) ? 'shortened' : null)]
};

function showRuns() {
  const now = state();
  const outcomes = [...new Set(runs.outcome)].sort();
  const search = element('input', { type: 'search', id: 'search', value: now.get('search') ?? '' });
  main.append(
    menu('group', 'Group', ['', ...names.group]),
    menu('configuration', 'Configuration', ['', ...configurations]),
    menu('outcome', 'Outcome', ['', ...outcomes]),
    element('label', {}, 'Search ', search)
  );
  const hidden = configurations.map(isHidden);
  const tests = [['group', run => nameOf('group', run)], ...['configuration', 'outcome'].map(k => [k, FACTS[k][0]])];
  const wanted = tests.filter(([key]) => now.has(key)).map(([key, fact]) => [now.get(key), fact]);
  const rows = everyRun.filter(
    run => !hidden[runs.configuration[run]] && wanted.every(([value, fact]) => fact(run) === value)
  );
  const isTelling = ([title, [fact]]) => everyRun.some(run => fact(run) && (title !== 'repetition' || fact(run) > 1));
  const columns = Object.entries(FACTS).filter(isTelling).map(([title, [fact, isNumber]], at) => ({
    title,
    type: isNumber ? 'num' : 'string',
    data: run => run,
    createdCell: (cell, run) => title === 'outcome' && cell.classList.add(fact(run)),
    render(run, use) {
      if (use === 'display') return at ? escaped(fact(run)) : link(fact(run), `#run=${run}`);
      // DataTables takes even what it searches for HTML.
      return isNumber && use === 'sort' ? parseFloat(fact(run) ?? Infinity) : escaped(fact(run));
    }
  }));
  const made = table('sort', rows, columns, { search: { search: search.value } });
  search.oninput = () => {
    remember({ search: search.value });
    made.search(search.value).draw();
  };
  // The run opens over the view as it is by then.
  made.on('click', 'a', event => {
    event.preventDefault();
    go({ run: event.target.hash.split('=')[1] });
  });
  if (shortened.size) main.append(note(`${shortened.size} logs lost their middle, to keep this file small. Search for "shortened".`));
}

let plotly;
async function plot(id, traces, xaxis, yaxis, shapes = []) {
  const node = main.appendChild(element('div', { id }));
  plotly ??= library('plots').then(src => new Promise(onload => document.head.append(element('script', { src, onload }))));
  await plotly;
  const axis = { gridcolor: '#8884', zeroline: false, automargin: true };
  const look = { paper_bgcolor: '#0000', plot_bgcolor: '#0000', font: { color: getComputedStyle(main).color } };
  const legend = innerWidth < 700 ? { orientation: 'h', y: -0.2 } : {};
  const layout = { ...look, legend, shapes, height: 480, margin: { t: 20, r: 10, l: 50 }, hovermode: 'closest' };
  const options = { responsive: true, displaylogo: false, showSendToCloud: false };
  await Plotly.newPlot(node, traces, { ...layout, xaxis: { ...axis, ...xaxis }, yaxis: { ...axis, ...yaxis } }, options);
  node.on('plotly_click', ({ points }) => go({ run: points[0].customdata }));
}

// By instance, the runs of a configuration that the plots count.
function plotted(name) {
  const at = configurations.indexOf(name);
  return Map.groupBy(everyRun.filter(run => runs.configuration[run] === at && runs.plotted[run] !== null), run => runs.instance[run]);
}

function cactus(name) {
  const own = plotted(name);
  const solved = [...own.values()].flat().filter(run => runs.plotted[run]);
  solved.sort((a, b) => runs.plotted[a] - runs.plotted[b]);
  let reached = 0;
  const x = solved.map(run => (reached += 1 / own.get(runs.instance[run]).length));
  const at = configurations.indexOf(name);
  const dash = ['solid', 'dash', 'dot', 'dashdot', 'longdash', 'longdashdot'][Math.floor(at / new Set(data.colours).size) % 6];
  return {
    name: `${escaped(name)} (${+reached.toFixed(1)})`,
    x,
    y: solved.map(run => runs.plotted[run]),
    text: solved.map(run => escaped(nameOf('instance', run))),
    customdata: solved,
    mode: solved.length > 500 ? 'lines' : 'lines+markers',
    line: { color: data.colours[at] === '#000000' && dark.matches ? '#fff' : data.colours[at], dash }
  };
}

function scatter(sides) {
  const [first, second] = sides.map(plotted);
  const mean = own => own.reduce((sum, run) => sum + (runs.plotted[run] || data.limit), 0) / own.length;
  const points = new Map();
  for (const [instance, own] of first) {
    if (!second.has(instance)) continue;
    const point = { x: mean(own), y: mean(second.get(instance)), runs: [...own, ...second.get(instance)] };
    // Of very many points, those that would hide each other are drawn once.
    const place = [point.x, point.y].map(time => Math.round(30 * Math.log10(time))).join();
    points.set(first.size > 5000 ? place : instance, { ...point, text: escaped(names.instance[instance]) });
  }
  const column = key => [...points.values()].map(point => point[key]);
  return { mode: 'markers', x: column('x'), y: column('y'), text: column('text'), customdata: column('runs') };
}

async function showPlots() {
  const shown = configurations.filter(name => !isHidden(name));
  main.append(element('h2', {}, 'Cactus'), note(`${data.terms}. Click a point to see its run.`));
  await plot('cactus', shown.map(cactus), { title: { text: 'instances solved' } }, { title: { text: 'seconds' } });
  if (shown.length < 2) return;
  const sides = ['x', 'y'].map((key, at) => state().get(key) ?? shown[at]);
  main.append(element('h2', {}, 'Scatter'), menu('x', 'Across', shown, sides[0]), menu('y', 'Up', shown, sides[1]));
  main.append(note('Unsolved runs lie at the limit, and repetitions are averaged.'));
  const trace = scatter(sides);
  const ends = [Math.min(...trace.x, ...trace.y) / 1.3, Math.max(...trace.x, ...trace.y) * 1.3];
  const axes = sides.map(name => ({ type: 'log', range: ends.map(Math.log10), title: { text: `${escaped(name)} (s)` } }));
  const diagonal = { type: 'line', xref: 'paper', yref: 'paper', x0: 0, y0: 0, x1: 1, y1: 1, line: { color: 'gray', width: 1 } };
  await plot('scatter', [trace], ...axes, [{ ...diagonal, layer: 'below' }]);
}

async function describe(run) {
  const chunk = JSON.parse(await unpacked(`logs-${Math.floor(run / data.chunk)}`));
  const [command, check, ...logs] = chunk[run % data.chunk];
  const [stdout, stderr] = logs.map(parts => parts.join('\n[shortened here; the experiment folder has more]\n'));
  const facts = Object.entries(FACTS).slice(2).filter(([, [fact]]) => fact(run));
  const parts = Object.entries({ Command: command, Check: check, stdout, stderr }).filter(([, text]) => text);
  const list = parts.flatMap(([title, text]) => [element('dt', {}, title), element('dd', {}, element('pre', { tabIndex: 0 }, text))]);
  return [
    element('h2', {}, `${nameOf('instance', run)} under ${nameOf('configuration', run)}`),
    element('p', {}, facts.map(([title, [fact]]) => `${title}: ${fact(run)}`).join(', ')),
    element('dl', {}, ...list)
  ];
}

const VIEWS = { summary: showSummary };
if (everyRun.length) VIEWS.runs = showRuns;
if (runs.plotted.some(Boolean)) VIEWS.plots = showPlots;

let drawn;
async function draw() {
  if (drawn !== (drawn = address({ run: '' }))) {
    const view = Object.keys(VIEWS).find(name => name === state().get('view')) ?? 'summary';
    const focused = document.activeElement.id;
    document.documentElement.classList.toggle('dark', dark.matches);
    find('nav').replaceChildren(...Object.keys(VIEWS).map(name => element('a', {
      id: `to-${name}`,
      href: address({ view: name }, true),
      ariaCurrent: name === view ? 'page' : null
    }, name[0].toUpperCase() + name.slice(1))));
    for (const box of boxes) box.checked = !isHidden(box.value);
    jQuery.fn.dataTable.tables({ api: true }).off('order').destroy();
    main.replaceChildren();
    await VIEWS[view]();
    document.getElementById(focused)?.focus();
  }
  const opened = state().getAll('run').map(Number).filter(run => run in everyRun);
  dialog.lastChild.replaceChildren(...(await Promise.all(opened.map(describe))).flat());
  if (opened.length) dialog.showModal();
  else dialog.close();
}

const boxes = configurations.map(value => element('input', { type: 'checkbox', value }));
find('#shown').append(...boxes.map(box => element('label', {}, box, ` ${box.value}`)));
find('#shown').onchange = () => go({ hide: boxes.filter(box => !box.checked).map(box => box.value) });
dialog.onclose = () => state().has('run') && go({ run: '' });
// One drawing at a time, since a plot waits for its library.
let drawing = draw();
onhashchange = () => (drawing = drawing.then(draw, draw));
dark.onchange = () => {
  drawn = null;
  onhashchange();
};
