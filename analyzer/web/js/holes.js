// Histograms of hole sizes.
import { byId, el, figure, fill, trackBar } from './dom.js';
import { counted, formatRoundSize, formatSize } from './format.js';
import { onChange, state } from './state.js';
import { plainTable } from './table.js';

const HOLE_SCOPES = [
  ['heap', 'Between the blocks of heaps', 'pinned'],
  ['reservation', 'Uncommitted, inside reservations', 'reserved'],
  ['address_space', 'In the address space', 'reserved'],
];

/** @param {string[]} scope a row of HOLE_SCOPES */
function holeChart([scope, title, colour]) {
  const rows = state.view.snapshot.hole_sizes.filter((row) => row.scope === scope);
  const most = Math.max(...rows.map((row) => row.bytes));
  const chart = el('div', '', el('h3', '', title));
  chart.dataset.scope = scope;
  if (rows.length === 0) {
    const { process, snapshot } = state.view;
    const unseen = snapshot.regions.length === 0 ? 'the map' : scope === 'heap' && !process.blocks_visible && 'blocks';
    const none = scope === 'heap' && process.sample_rate > 1 ? 'Unknown: a sample does not show them.' : 'None.';
    chart.append(el('p', 'hint', unseen ? `Unknown: ${unseen} could not be seen.` : none));
    return chart;
  }
  const sum = (/** @type {'bytes' | 'holes' | 'resident_bytes'} */ key) =>
    rows.reduce((total, row) => total + (row[key] ?? 0), 0);
  const largest = formatSize(Math.max(...rows.map((row) => row.largest_bytes)));
  const inRam = sum('resident_bytes') > 0 && `, ${formatSize(sum('resident_bytes'))} of it in RAM`;
  chart.append(
    el(
      'p',
      'hint',
      figure(sum('bytes')),
      ` in ${counted(sum('holes'), 'hole')}`,
      inRam,
      `; the largest is ${largest}.`,
    ),
    plainTable(
      [
        { title: 'Size from', help: 'Up to twice this', cell: (row) => formatRoundSize(row.min_bytes) },
        { title: 'Holes', key: 'holes', count: true },
        { title: 'Total', key: 'bytes' },
        { title: '', className: 'scale', cell: (row) => trackBar(0, row.bytes / most, colour) },
      ],
      rows,
    ),
  );
  return chart;
}

export function setUpHoles() {
  onChange(['snapshot'], () => fill(byId('hole-charts'), ...HOLE_SCOPES.map(holeChart)));
}
