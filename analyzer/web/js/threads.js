// The process's threads, and glibc's arenas, which they share.
import { byId, el } from './dom.js';
import { formatTime } from './format.js';
import { siteWithCallers } from './stacks.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/** @import {Column} from './table.js' */

/** @type {Column[]} */
const ARENA_COLUMNS = [
  { title: 'Arena', key: 'arena_id', className: '', cell: (row) => (row.arena_id ? String(row.arena_id) : 'main') },
  { title: 'Threads', key: 'threads', count: true },
  { title: 'Resident', key: 'resident_bytes' },
  { title: 'Live', key: 'live_bytes' },
  { title: 'Pinned', key: 'pinned_bytes' },
  { title: 'Releasable', key: 'releasable_bytes' },
  { title: 'Free top', key: 'top_bytes', help: "Of the releasable bytes; a trim returns only the main arena's" },
];

/** @type {Column[]} */
const THREAD_COLUMNS = [
  { title: 'Name', key: 'name', className: '', cell: (row) => row.name },
  {
    title: 'Started by',
    key: 'function',
    className: 'name',
    cell: (row) =>
      row.stack_id === null ? el('span', 'hint', 'unknown') : siteWithCallers(row.function, row.stack_id),
  },
  { title: 'First at', key: 'started_ns', cell: (row) => formatTime(row.started_ns) },
  { title: 'Threads', key: 'threads', count: true },
  { title: 'Ended', key: 'ended', count: true },
  { title: 'Never joined', key: 'unjoined', count: true, help: 'Ended, but neither joined nor detached' },
];

export function setUpThreads() {
  const arenas = new SortableTable(byId('arena-table'), ARENA_COLUMNS, 'resident_bytes');
  const threads = new SortableTable(byId('thread-table'), THREAD_COLUMNS, 'threads');
  onChange(['snapshot'], () => {
    const { snapshot, run } = state.view;
    byId('threads').hidden = run.threads.reduce((sum, row) => sum + row.threads, 0) < 2 && snapshot.arenas.length < 2;
    byId('arenas').hidden = snapshot.arenas.length === 0;
    arenas.show(snapshot.arenas);
    threads.show(run.threads);
  });
}
