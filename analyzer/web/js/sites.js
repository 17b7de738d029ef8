// The table of call sites, and the stacks of the chosen one.
import { keepControlInAddress } from './address.js';
import { byId, el, figure, fill, inputById, selectById } from './dom.js';
import { counted } from './format.js';
import {
  chosenRows,
  counterpartIn,
  lacksCallers,
  mergedStacksNote,
  OTHER_FUNCTIONS,
  rowsMatching,
  RUN_WEIGHTS,
  SNAPSHOT_WEIGHTS,
  sumOf,
  weightsByFunction,
} from './site_rows.js';
import { siteWithCallers, stackList } from './stacks.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/**
 * @import {StackRow, Weight} from './data.js'
 * @import {Column} from './table.js'
 */

const STACKS_DETAILED = 8;

/** @type {(Column & {key: Weight})[]} */
const SITE_COLUMNS = [
  { title: 'Live', key: 'live_bytes', help: 'Allocated here and not yet freed' },
  { title: 'Blocks', key: 'live_blocks', count: true, help: 'How many blocks are live' },
  { title: 'Pinned', key: 'pinned_bytes', help: 'Free memory that its blocks keep in RAM' },
  { title: 'Mapped', key: 'mapped_bytes', help: 'Address space mapped during its calls' },
  { title: 'Allocated', key: 'allocated_bytes', help: 'Everything that it allocated in the run' },
  { title: 'Allocations', key: 'allocations', count: true, help: 'How many blocks it allocated in the run' },
  { title: 'Unfreed', key: 'leaked_bytes', help: 'Not freed when the process ended, whether lost or still in use' },
];

/**
 * Joins a snapshot's weights with the run's. One that cannot be known is left undefined.
 * @param {StackRow[]} usage
 * @param {StackRow[]} sites
 * @returns {StackRow[]}
 */
function joinedRows(usage, sites) {
  const { process, totals } = state.view;
  const [inUsage, inSites] = [counterpartIn(usage), counterpartIn(sites)];
  const measured = (/** @type {Weight} */ weight) =>
    weight === 'mapped_bytes' ||
    (process.blocks_visible && (weight !== 'pinned_bytes' || totals.knows_pinned || !totals.live_blocks));
  const pick = (/** @type {Partial<StackRow>?} */ row, /** @type {Weight[]} */ weights) =>
    Object.fromEntries(weights.map((weight) => [weight, row && measured(weight) ? (row[weight] ?? 0) : undefined]));
  return [...usage, ...sites.filter((row) => !inUsage(row)?.stacks)].map((row) => ({
    ...row,
    ...pick(inUsage(row), SNAPSHOT_WEIGHTS),
    ...pick(inSites(row), RUN_WEIGHTS),
  }));
}

/** @param {StackRow[]} rows */
function matchingStacks(rows) {
  return rowsMatching(rows, inputById('site-search').value);
}

/** @param {StackRow[]} rows */
function matchingFunctions(rows) {
  return weightsByFunction(matchingStacks(rows));
}

/** @param {StackRow[][]} tables */
function searchNote(...tables) {
  if (!inputById('site-search').value.trim()) return '';
  const unsearched = Math.max(...tables.map((rows) => sumOf(rows.filter(lacksCallers), 'stacks')));
  return (
    ' Figures count only the stacks that match.' +
    (unsearched > 0
      ? ` The callers of ${counted(unsearched, 'stack')} are not in this page, so these are lower bounds;` +
        ' the frames view of fragtrace sql has them all.'
      : '')
  );
}

/** @param {StackRow} row */
function siteCell(row) {
  if (row.function === null) return OTHER_FUNCTIONS;
  const merged = row.stack_id === null && selectById('site-grouping').value === 'stack';
  return [...siteWithCallers(row.function, row.stack_id), merged && el('span', 'hint', ' (smaller stacks)')];
}

/** @param {SortableTable} table */
function showSiteTable(table) {
  const {
    snapshot: { usage },
    run: { sites },
  } = state.view;
  const grouped = selectById('site-grouping').value === 'stack' ? matchingStacks : matchingFunctions;
  const rows = joinedRows(grouped(usage), grouped(sites));
  const note = mergedStacksNote(usage) || mergedStacksNote(sites);
  table.show(rows);
  fill(
    byId('sites-merged'),
    note,
    note &&
      rows.some((row) => SITE_COLUMNS.some(({ key }) => row[key] === undefined)) &&
      ' A "?" may be counted in a merged row.',
    searchNote(usage, sites),
  );
}

/** @param {StackRow} row */
function stackSummary(row) {
  const figures = SITE_COLUMNS.filter((column) => !column.count && row[column.key]).flatMap((column) => [
    ', ',
    figure(row[column.key] ?? null),
    ` ${column.title.toLowerCase()}`,
  ]);
  return el('p', '', ...figures.slice(1));
}

/** @param {SortableTable} table whose order the stacks follow */
function showSiteDetails(table) {
  const weight = SITE_COLUMNS.find((column) => column.key === table.sortKey)?.key ?? 'live_bytes';
  const { site, view } = state;
  if (site === null) {
    fill(
      byId('site-details'),
      el('p', 'hint', 'Choose a call site to see its stacks, and to light up the pages that it pins on the map.'),
    );
    return;
  }
  const all = chosenRows(joinedRows(view.snapshot.usage, view.run.sites));
  const rows = matchingStacks(all);
  const detailed = rows
    .filter((row) => (row.stack_id ?? 0) > 0)
    .sort((a, b) => (b[weight] ?? 0) - (a[weight] ?? 0))
    .slice(0, STACKS_DETAILED);
  const rest = weightsByFunction(rows.filter((row) => !detailed.includes(row)));
  const link = el('a', '', 'See it on the map');
  link.href = '#map';
  fill(
    byId('site-details'),
    el('h3', 'code', site.function),
    el('p', '', link),
    ...detailed.flatMap((row) => [stackSummary(row), stackList(row.stack_id ?? 0)]),
    rows.length < all.length && el('p', 'hint', `The search leaves out ${counted(all.length - rows.length, 'stack')}.`),
    all.length === 0 && site.stackId !== null && stackList(site.stackId),
    ...rest.flatMap((row) => [
      detailed.length > 0 && el('p', 'hint', `And ${counted(row.stacks, 'smaller stack')}, together:`),
      stackSummary(row),
    ]),
  );
}

/** The weight that best explains this snapshot, which tables and graphs start with. */
export function leadingWeight() {
  const {
    snapshot: { ledger, findings },
    totals,
  } = state.view;
  const bytes = (/** @type {string} */ name) => ledger.find((row) => row.category === name)?.bytes ?? 0;
  if (findings[0].kind === 'pinned' || bytes('pinned') > Math.max(bytes('live'), 1 << 20)) return 'pinned_bytes';
  return (totals.live_bytes ?? 0) > bytes('mapped') ? 'live_bytes' : 'mapped_bytes';
}

export function setUpSites() {
  const table = new SortableTable(
    byId('site-table'),
    [{ title: 'Call site', key: 'function', className: 'name', cell: siteCell }, ...SITE_COLUMNS],
    'live_bytes',
    'No call site matches.',
  );
  byId('site-search').addEventListener('input', () => {
    showSiteTable(table);
    showSiteDetails(table);
  });
  // In a narrow window the stacks are below the table.
  byId('site-table').addEventListener('click', ({ target }) => {
    if (state.site && target instanceof Element && target.closest('button.site')) {
      const [details, list] = ['site-details', 'site-table'].map((id) => byId(id).getBoundingClientRect());
      if (details.top >= list.bottom || details.top < 0) byId('site-details').scrollIntoView({ block: 'nearest' });
    }
  });
  table.afterSort = () => showSiteDetails(table);
  byId('site-grouping').addEventListener('change', () => showSiteTable(table));
  keepControlInAddress('site-search');
  keepControlInAddress('site-grouping', () => 'function');
  onChange(['process'], () => {
    table.usualKey = leadingWeight();
    table.sortBy(table.usualKey, true);
  });
  onChange(['snapshot'], () => showSiteTable(table));
  onChange(['snapshot', 'site'], () => showSiteDetails(table));
}
