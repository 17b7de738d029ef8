// The table of call sites, and the stacks of the chosen one.
import { byId, el, figure, fill, inputById, selectById } from './dom.js';
import { counted } from './format.js';
import {
  chosenRows,
  counterpartIn,
  mergedStacksNote,
  OTHER_FUNCTIONS,
  RUN_WEIGHTS,
  SNAPSHOT_WEIGHTS,
  weightsByFunction,
} from './site_rows.js';
import { framesFromSite, siteWithCallers, stackList } from './stacks.js';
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
  { title: 'Leaked', key: 'leaked_bytes', help: 'Not freed when the process ended' },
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

/**
 * A test for the rows of a table: a function passes if any of its stacks does.
 * @returns {(row: StackRow) => boolean}
 */
function searchTest() {
  const words = inputById('site-search').value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return () => true;
  const matches = (/** @type {StackRow} */ row) => {
    const text = [row.function, ...framesFromSite(row.stack_id).map((frame) => `${frame.function} ${frame.location}`)]
      .join(' ')
      .toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const found = [...state.view.snapshot.usage, ...state.view.run.sites].filter(matches);
  const keys = new Set(found.flatMap((row) => [row.stack_id ?? row.function, row.function]));
  return (row) => keys.has(row.stack_id ?? row.function);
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
  const rows =
    selectById('site-grouping').value === 'stack'
      ? joinedRows(usage, sites)
      : joinedRows(weightsByFunction(usage), weightsByFunction(sites));
  const note = mergedStacksNote(usage) || mergedStacksNote(sites);
  table.show(rows.filter(searchTest()));
  fill(
    byId('sites-merged'),
    note,
    note &&
      rows.some((row) => SITE_COLUMNS.some(({ key }) => row[key] === undefined)) &&
      ' A "?" may be counted in a merged row.',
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

/** @param {Weight} weight the order of a function's stacks */
function showSiteDetails(weight) {
  const { site, view } = state;
  if (site === null) {
    fill(
      byId('site-details'),
      el('p', 'hint', 'Choose a call site to see its stacks, and to light up the pages that it pins on the map.'),
    );
    return;
  }
  const rows = chosenRows(joinedRows(view.snapshot.usage, view.run.sites))
    .filter((row) => row.stack_id)
    .sort((a, b) => (b[weight] ?? 0) - (a[weight] ?? 0));
  const link = el('a', '', 'See it on the map');
  link.href = '#map';
  fill(
    byId('site-details'),
    el('h3', 'code', site.function),
    el('p', '', link),
    ...rows.slice(0, STACKS_DETAILED).flatMap((row) => [stackSummary(row), stackList(row.stack_id ?? 0)]),
    rows.length === 0 && site.stackId !== null && stackList(site.stackId),
    rows.length > STACKS_DETAILED &&
      el(
        'p',
        'hint',
        `And ${counted(rows.length - STACKS_DETAILED, 'smaller stack')}: choose one row per call stack to list them.`,
      ),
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
  byId('site-search').addEventListener('input', () => showSiteTable(table));
  byId('site-grouping').addEventListener('change', () => showSiteTable(table));
  onChange(['process'], () => table.sortBy(leadingWeight(), true));
  onChange(['snapshot'], () => showSiteTable(table));
  onChange(['snapshot', 'site'], () =>
    showSiteDetails(SITE_COLUMNS.find((column) => column.key === table.sortKey)?.key ?? 'live_bytes'),
  );
}
