// What changed between two snapshots: by default, an earlier one and the chosen one.
import { keepInAddress } from './address.js';
import { momentOption } from './chooser.js';
import { loadSnapshot } from './data.js';
import { byId, figure, fill, selectById } from './dom.js';
import { counterpartIn, OTHER_FUNCTIONS, SNAPSHOT_WEIGHTS, sumOf, weightsByFunction } from './site_rows.js';
import { siteButton } from './stacks.js';
import { onChange, state } from './state.js';
import { plainTable, SortableTable } from './table.js';

/** @import {Snapshot, StackRow, Totals} from './data.js' */

/** @type {[keyof Totals, string][]} */
const COMPARED_TOTALS = [
  ['live_bytes', 'Live'],
  ['live_blocks', 'Live blocks'],
  ['resident_bytes', 'Resident'],
  ['private_bytes', 'Private'],
  ['virtual_bytes', 'Virtual'],
  ['largest_free_bytes', 'Largest free region'],
  ['largest_heap_hole_bytes', 'Largest heap hole'],
];

/** The lists that the reader has set; the others follow the chosen snapshot. */
const chosenEnds = new Set();
const COMPARED_ENDS = ['compare-from', 'compare-to'];

/**
 * One row for each function that changed. A function that either side merged with others is
 * merged on both, so that it does not seem to come or go.
 * @param {Snapshot} before
 * @param {Snapshot} after
 */
function changesByFunction(before, after) {
  const sides = [before, after].map((snapshot) => weightsByFunction(snapshot.usage));
  const finders = sides.map(counterpartIn);
  const [old, now] = sides.map((rows) =>
    weightsByFunction(rows.map((row) => (finders.every((find) => find(row)) ? row : { ...row, function: null }))),
  );
  const [oldByName, nowByName] = [old, now].map((rows) => new Map(rows.map((row) => [row.function, [row]])));
  const knowsPinned = [before, after].every(({ totals: [totals] }) => totals.knows_pinned || !totals.live_blocks);
  return [...new Set([...oldByName.keys(), ...nowByName.keys()])]
    .map((name) => {
      const [from, to] = [oldByName.get(name) ?? [], nowByName.get(name) ?? []];
      const [live, blocks, pinned, mapped] = SNAPSHOT_WEIGHTS.map((weight) => sumOf(to, weight) - sumOf(from, weight));
      return {
        function: name,
        before: sumOf(from, 'live_bytes'),
        after: sumOf(to, 'live_bytes'),
        live,
        blocks,
        pinned: knowsPinned ? pinned : null,
        mapped,
      };
    })
    .filter((row) => row.live || row.blocks || row.pinned || row.mapped)
    .sort((a, b) => Math.abs(b.mapped) - Math.abs(a.mapped));
}

/**
 * @param {Totals} before
 * @param {Totals} after
 */
function totalsTable(before, after) {
  return plainTable(
    [
      { title: 'Whole process', key: 'name', className: '', cell: (row) => row.name },
      { title: 'Change', key: 'change', cell: (row) => figure(row.change, { change: true, count: row.count }) },
    ],
    COMPARED_TOTALS.map(([key, name]) => {
      const [from, to] = [before[key], after[key]];
      return { name, count: key === 'live_blocks', change: from === null || to === null ? null : to - from };
    }),
  );
}

/** @param {SortableTable} table */
async function showComparison(table) {
  const ends = () => COMPARED_ENDS.map((id) => Number(selectById(id).value));
  const [from, to] = ends();
  byId('compare').ariaBusy = 'true';
  const [before, after] = await Promise.all([loadSnapshot(from), loadSnapshot(to)]);
  if (String(ends()) !== String([from, to])) return;

  const rows = changesByFunction(before, after);
  table.show(rows);
  fill(byId('compare-order'), from > to && 'This runs backwards in time: growth shows as a fall.');
  fill(byId('compare-totals'), totalsTable(before.totals[0], after.totals[0]));
  fill(
    byId('compare-merged'),
    rows.some((row) => row.function === null) &&
      'The smallest functions are merged; fragtrace diff compares every stack.',
  );
  byId('compare').ariaBusy = 'false';
}

/** Starts from the last earlier mark or snapshot that differs. From the first, it looks forwards. */
function setUnchosenEnds() {
  const { moments, moment } = state.view;
  const earlier = moments.slice(0, moments.indexOf(moment));
  const live = moment.live_bytes ?? 0;
  const different = earlier.filter((each) => Math.abs((each.live_bytes ?? 0) - live) > live / 10);
  const isMark = (/** @type {{kind: string}} */ each) => each.kind === 'mark';
  const base = different.findLast(isMark) ?? different.at(-1) ?? earlier.find(isMark) ?? earlier[0];
  const usual = base ? [base, moment] : [moment, moments[moments.length - 1]];
  COMPARED_ENDS.forEach((id, i) => {
    if (!chosenEnds.has(id)) selectById(id).value = String(usual[i].snapshot_id);
  });
}

/**
 * @param {string} id
 * @param {SortableTable} table
 */
function followEnd(id, table) {
  const list = selectById(id);
  const choose = (/** @type {string} */ value) => {
    list.value = value;
    chosenEnds[list.value ? 'add' : 'delete'](id);
    setUnchosenEnds();
    showComparison(table);
  };
  list.addEventListener('change', () => choose(list.value));
  keepInAddress(id, () => (chosenEnds.has(id) ? list.value : ''), choose);
}

export function setUpCompare() {
  const table = new SortableTable(
    byId('compare-sites'),
    [
      {
        title: 'Call site',
        key: 'function',
        className: 'name',
        cell: (/** @type {StackRow} */ row) => (row.function === null ? OTHER_FUNCTIONS : siteButton(row.function)),
      },
      { title: 'Live before', key: 'before' },
      { title: 'Live after', key: 'after' },
      { title: 'Change', key: 'live', change: true },
      { title: 'Blocks', key: 'blocks', change: true, count: true, help: 'The change in live blocks' },
      { title: 'Pinned', key: 'pinned', change: true, help: 'The change in pinned bytes' },
      { title: 'Mapped', key: 'mapped', change: true, help: 'The change in mapped bytes' },
    ],
    'live',
    'No call site changed between these snapshots.',
  );
  COMPARED_ENDS.forEach((id) => followEnd(id, table));
  onChange(['process'], () => {
    chosenEnds.clear();
    byId('compare').hidden = state.view.moments.length < 2;
    COMPARED_ENDS.forEach((id) => fill(byId(id), ...state.view.moments.map(momentOption)));
  });
  onChange(['snapshot'], () => {
    setUnchosenEnds();
    showComparison(table);
  });
}
