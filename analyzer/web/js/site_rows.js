// Arithmetic on rows of weights by stack, which may be merged as page/merged_stacks.h says.
import { formatCount } from './format.js';
import { allFrames, framesFromSite, isBlamedCaller, passesThrough } from './stacks.js';
import { state } from './state.js';

/** @import {StackRow, Weight} from './data.js' */

/** @type {Weight[]} */
export const SNAPSHOT_WEIGHTS = ['live_bytes', 'live_blocks', 'pinned_bytes', 'mapped_bytes'];
/** @type {Weight[]} */
export const RUN_WEIGHTS = ['allocated_bytes', 'allocations', 'leaked_bytes'];

export const OTHER_FUNCTIONS = '(all other functions)';

/**
 * @param {StackRow[]} rows
 * @param {Weight | 'stacks'} weight
 */
export function sumOf(rows, weight) {
  return rows.reduce((sum, row) => sum + (row[weight] ?? 0), 0);
}

/**
 * @param {StackRow[]} rows
 * @returns {StackRow[]}
 */
export function weightsByFunction(rows) {
  /** @type {Map<string?, StackRow>} */
  const totals = new Map();
  for (const row of rows) {
    const total = totals.get(row.function) ?? { stack_id: null, function: row.function, stacks: 0 };
    total.stacks += row.stacks;
    for (const weight of [...SNAPSHOT_WEIGHTS, ...RUN_WEIGHTS]) {
      if (weight in row) total[weight] = (total[weight] ?? 0) + (row[weight] ?? 0);
    }
    totals.set(row.function, total);
  }
  return [...totals.values()];
}

/**
 * Finds a row's counterpart in another table. The result is an empty object if it has no weight
 * there, and null if its weight may have been merged into other rows.
 * @param {StackRow[]} rows
 * @returns {(row: StackRow) => Partial<StackRow>?}
 */
export function counterpartIn(rows) {
  const keyOf = (/** @type {StackRow} */ row) => row.stack_id ?? row.function;
  const byKey = new Map(rows.map((row) => [keyOf(row), row]));
  return (row) => byKey.get(keyOf(row)) ?? (byKey.has(row.function) || byKey.has(null) ? null : {});
}

/**
 * The rows of the chosen site.
 * @param {StackRow[]} rows
 */
export function chosenRows(rows) {
  const { site } = state;
  if (site === null) return [];
  if (site.stackId !== null) return rows.filter((row) => row.stack_id === site.stackId);
  const isCaller = isBlamedCaller(site.function);
  return rows.filter(
    (row) => row.function === site.function || (isCaller && passesThrough(row.stack_id, site.function)),
  );
}

/** @param {string} search */
export function searchWords(search) {
  return search.toLowerCase().split(/\s+/).filter(Boolean);
}

/**
 * The stacks that have every word of the search in some frame, wrappers included.
 * @param {StackRow[]} rows
 * @param {string} search
 */
export function rowsMatching(rows, search) {
  const words = searchWords(search);
  if (words.length === 0) return rows;
  return rows.filter((row) => {
    const text = [row.function, ...allFrames(row.stack_id).map((frame) => `${frame.function} ${frame.location}`)]
      .join(' ')
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/**
 * The first few functions of some weighed sites, leaving out those that hardly matter.
 * @param {{function: string?, bytes: number}[]} sites largest first
 */
export function notableFunctions(sites) {
  const notable = sites.filter((site) => site.function && site.bytes > 0 && site.bytes >= sites[0].bytes / 50);
  return [...new Set(notable.map((site) => site.function))].slice(0, 4);
}

/**
 * Whether it has callers that the page does not hold.
 * @param {StackRow} row
 */
export function lacksCallers(row) {
  return (row.stack_id ?? 1) > 0 && framesFromSite(row.stack_id).length === 0;
}

/**
 * A sentence on what was merged, or "".
 * @param {StackRow[]} rows
 */
export function mergedStacksNote(rows) {
  const merged = sumOf(
    rows.filter((row) => row.stack_id === null),
    'stacks',
  );
  const total = formatCount(sumOf(rows, 'stacks'));
  return merged === 0 ? '' : `Of ${total} stacks, the smallest ${formatCount(merged)} are merged by function.`;
}
