// How long segments lived, and how much of them was used again.
import { byId, el, trackBar } from './dom.js';
import { baseName, formatAddress, formatTime } from './format.js';
import { NO_STACK, siteButton, siteWithCallers } from './stacks.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/**
 * @import {Segment} from './data.js'
 * @import {Column} from './table.js'
 */

/** @param {Segment} segment */
function lifetimeBar({ created_ns: created, released_ns: released }) {
  const { started_ns: start, ended_ns: end } = state.view.process;
  const share = (/** @type {number} */ time) => Math.min(Math.max((time - start) / (end - start || 1), 0), 1);
  const bar = trackBar(share(created), share(released ?? end), released === null ? 'live' : 'reserved');
  bar.title = `Mapped at ${formatTime(created)}`;
  return bar;
}

/** @param {Segment} segment */
function segmentOrigin(segment) {
  if (segment.function !== null) return siteWithCallers(segment.function, segment.stack_id);
  return el('span', 'hint', segment.path ? baseName(segment.path) : NO_STACK);
}

const COMMITTED_COLUMN = {
  title: 'Committed',
  key: 'peak_committed_bytes',
  help: 'The most that was private and writable at once',
};
const REUSED_COLUMN = { title: 'Reused', key: 'reused_bytes', help: 'Addresses that the process had unmapped before' };

/** @type {Column[]} */
const SEGMENT_SITE_COLUMNS = [
  { title: 'Mapped during a call from', key: 'function', className: 'name', cell: (row) => siteButton(row.function) },
  { title: 'Segments', key: 'segments', count: true },
  { title: 'Released', key: 'released', count: true },
  { title: 'Size', key: 'size_bytes', help: 'Their largest extents, added up' },
  { ...COMMITTED_COLUMN, help: 'The most that any one of them had private and writable at once' },
  REUSED_COLUMN,
  { title: 'Recommitted', key: 'recommitted_bytes', help: 'Made writable again after a decommit' },
  { title: 'Purged', key: 'purged_bytes', help: 'Given back with madvise' },
  { title: 'Refilled', key: 'refilled_bytes', help: 'Purged, and later covered by a new block' },
];

/** @type {Column[]} */
const LIFETIME_COLUMNS = [
  { title: 'Mapped during a call from', key: 'function', className: 'name', cell: segmentOrigin },
  { title: 'Type', key: 'type', className: '', cell: (row) => row.type },
  { title: 'Address', key: 'address', className: 'code', cell: (row) => formatAddress(row.address) },
  { title: 'Size', key: 'size_bytes' },
  COMMITTED_COLUMN,
  REUSED_COLUMN,
  { title: 'Lifetime, from start to end of run', key: 'created_ns', className: 'wide', cell: lifetimeBar },
  {
    title: 'Lived',
    key: 'lived_ns',
    cell: (row) => (row.released_ns === null ? 'to the end' : formatTime(row.lived_ns)),
  },
];

export function setUpSegments() {
  const sites = new SortableTable(byId('segment-sites'), SEGMENT_SITE_COLUMNS, 'size_bytes');
  const lifetimes = new SortableTable(byId('segment-table'), LIFETIME_COLUMNS, 'size_bytes');
  onChange(['process'], () => {
    const { run, process } = state.view;
    sites.show(run.segment_sites);
    lifetimes.show(
      run.segments.map((row) => ({ ...row, lived_ns: (row.released_ns ?? process.ended_ns) - row.created_ns })),
    );
  });
}
