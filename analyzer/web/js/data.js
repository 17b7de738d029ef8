// The shapes of the page's data. A row has the columns of the query of the same name in
// analyzer/query/sql/page.sql; null means unknown.
import { formatTime } from './format.js';
import { readColumns, readRows } from './parts.js';

/**
 * @typedef {{process_id: number, pid: number, command: string, arch: string, page_bytes: number,
 *   allocator: string?, exit_status: number?, ended_by: string?,
 *   blocks_visible: number, inspected: number, started_ns: number, ended_ns: number,
 *   peak_resident_bytes: number?, forked: number, parent_id: number?, coverage: string,
 *   sample_rate: number}} Process
 * @typedef {{snapshot_id: number, process_id: number, time_ns: number, kind: string,
 *   label: string?, resident_bytes: number?, live_bytes: number?, use: number,
 *   uses: number, siblings: number, is_peak: number}} Moment
 * @typedef {{started_at: string, damage: string?, processes: number,
 *   opening_snapshot_id: number}} Recording
 * @typedef {{version: string, recording: Recording[], processes: Process[],
 *   snapshots: Moment[], tree: {time_ns: number, pss_bytes: number, live_bytes: number?,
 *   processes: number}[], cgroup: CgroupSample[], kills: Kill[]}} Index
 * @typedef {'traced' | 'untraced' | 'tracer' | 'tmpfs' | 'page_cache' | 'kernel' | 'other'} Charge
 * @typedef {{time_ns: number, charged_bytes: number, limit_bytes: number?} &
 *   Record<Charge, number>} CgroupSample
 * @typedef {{time_ns: number, process_id: number?, pid: number?, name: string?}} Kill
 *
 * @typedef {'live_bytes' | 'live_blocks' | 'pinned_bytes' | 'mapped_bytes' | 'allocated_bytes' |
 *   'allocations' | 'leaked_bytes'} Weight
 * @typedef {{stack_id: number?, function: string?, stacks: number} &
 *   Partial<Record<Weight, number>>} StackRow see merged_stacks.h for what null means here
 *
 * @typedef {{time_ns: number, virtual_bytes: number?, private_bytes: number?,
 *   resident_bytes: number?, live_bytes: number?, merged: number}} Sample
 * @typedef {{snapshot_id: number?, stack_id: number, function: string?, size_bytes: number,
 *   count: number, cause: string, time_ns: number, largest_free_bytes: number?,
 *   free_bytes: number?, limit_name: string?, rows_in_all: number}} Failure
 * @typedef {{address: number, size_bytes: number, stack_id: number?, function: string?,
 *   type: string, path: string?, created_ns: number, released_ns: number?}} Segment
 * @typedef {{name: string, kind: string, misuse: number, stack_id: number,
 *   function: string?}} PoolFault
 * @typedef {{timeline: Sample[], sites: StackRow[], failures: Failure[], segments: Segment[],
 *   segment_sites: {function: string}[], pool_faults: PoolFault[],
 *   threads: {threads: number}[]}} Run
 *
 * @typedef {{exact: number, derived: number, virtual_bytes: number?,
 *   private_bytes: number?, resident_bytes: number?, live_bytes: number?, live_blocks: number?,
 *   largest_free_bytes: number?, free_bytes: number?, largest_heap_hole_bytes: number?,
 *   knows_pinned: number, scanned: number, largest_free_address: number?, space_start: number?,
 *   space_end: number?}} Totals
 * @typedef {{address: number, size_bytes: number, resident_bytes: number?, merged: number,
 *   permissions: string, state: string, type: string, stack_id: number?, path: string?,
 *   pinned_bytes: number?, releasable_bytes: number?}} Region
 * @typedef {{address: number, size_bytes: number, resident_bytes: number,
 *   pinned_bytes: number?}} Heap
 * @typedef {{scope: string, min_bytes: number, holes: number, bytes: number,
 *   largest_bytes: number, resident_bytes: number?}} HoleSize
 * @typedef {{kind: string, problem: boolean, title: string, summary: string, cause: string?,
 *   command: string?, remedies: {text: string, saves_bytes: number?}[],
 *   sites: {stack_id: number?, function: string?, bytes: number}[]}} Finding
 * @typedef {{totals: Totals[], findings: Finding[], ledger: {category: string, bytes: number,
 *   error_bytes: number}[],
 *   usage: StackRow[], regions: Region[], heaps: Heap[], hole_sizes: HoleSize[],
 *   pools: {name: string}[], caveats: {kind: string, text: string}[], arenas: object[],
 *   lost: object[], holders: object[], block_classes: object[], size_classes: object[],
 *   other_moments: {snapshot_id: number, title: string}[]}} Snapshot
 *
 * @typedef {{cell_bytes: number,
 *   cells: Record<'address' | 'size_bytes' | 'resident_bytes' | 'pinned_bytes' |
 *     'empty_bytes', number[]>,
 *   pins: Record<'address' | 'stack_id' | 'pinned_bytes', number[]>}} Pages
 * @typedef {{window_bytes: number, stride: number,
 *   blocks: Record<'address' | 'size_bytes' | 'slack_bytes' | 'stack_id', number[]>}} Blocks
 *
 * @typedef {object} View everything about one moment of one process
 * @property {Process} process
 * @property {Moment[]} moments the process's snapshots that are in the page
 * @property {Moment} moment
 * @property {Run} run
 * @property {Snapshot} snapshot
 * @property {Totals} totals
 * @property {Pages?} pages
 * @property {Blocks?} blocks
 */

/** @returns {Promise<Index>} */
export function loadIndex() {
  return readRows('index');
}

/**
 * @param {number} snapshotId
 * @returns {Promise<Snapshot>}
 */
export function loadSnapshot(snapshotId) {
  return readRows(`snapshot-${snapshotId}`);
}

/**
 * @param {Index} index
 * @param {number} snapshotId
 * @param {View?} previous its run is used again if the process is the same
 * @returns {Promise<View>}
 */
export async function loadView(index, snapshotId, previous) {
  const moment = /** @type {Moment} */ (index.snapshots.find((m) => m.snapshot_id === snapshotId));
  const process = /** @type {Process} */ (index.processes.find((p) => p.process_id === moment.process_id));
  const [run, snapshot, pages, blocks] = await Promise.all([
    previous?.process === process ? previous.run : readRows(`process-${process.process_id}`),
    loadSnapshot(snapshotId),
    readColumns(`pages-${snapshotId}`),
    readColumns(`blocks-${snapshotId}`),
  ]);
  const moments = index.snapshots.filter((m) => m.process_id === process.process_id);
  return { process, moments, moment, run, snapshot, totals: snapshot.totals[0], pages, blocks };
}

/**
 * "idle", "refresh #3" or "peak". That name goes to the snapshot that `--at peak` opens; one that
 * was taken as the resident size rose, but is not the highest, is a "high".
 * @param {Moment} moment
 */
export function momentName(moment) {
  if (moment.is_peak && !['mark', 'failure', 'end'].includes(moment.kind)) return 'peak';
  const name = moment.kind === 'mark' ? moment.label || 'mark' : moment.kind.replace('peak', 'high').replace('_', ' ');
  return moment.uses > 1 ? `${name} #${moment.use}` : name;
}

/** @param {Moment} moment */
export function momentAndTime(moment) {
  return `${momentName(moment)} (${formatTime(moment.time_ns)})`;
}
