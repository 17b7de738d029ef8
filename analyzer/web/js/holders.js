// What a pointer scan found: lost blocks, and what holds the others.
import { byId } from './dom.js';
import { siteWithCallers } from './stacks.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/** @import {Column} from './table.js' */

/** @type {Column[]} */
const SCANNED_BLOCK_COLUMNS = [
  {
    title: 'Allocated by',
    key: 'function',
    className: 'name',
    cell: (row) => siteWithCallers(row.function, row.stack_id),
  },
  { title: 'Size', key: 'bytes' },
  { title: 'Blocks', key: 'blocks', count: true },
];

export function setUpHolders() {
  const lost = new SortableTable(
    byId('lost-table'),
    [
      ...SCANNED_BLOCK_COLUMNS,
      {
        title: 'Pointed to by',
        key: 'state',
        className: 'prose',
        cell: (row) => (row.state === 'lost' ? 'nothing' : 'lost blocks only'),
      },
    ],
    'bytes',
    'No block is lost.',
  );
  const held = new SortableTable(
    byId('holder-table'),
    [
      { title: 'Holder', key: 'holder', className: 'prose code', cell: (row) => row.holder ?? '(several)' },
      ...SCANNED_BLOCK_COLUMNS,
      { title: 'Through blocks from', key: 'path', className: 'prose', cell: (row) => row.path },
    ],
    'bytes',
  );
  onChange(['snapshot'], () => {
    const { snapshot, totals } = state.view;
    byId('holders').hidden = !totals.scanned;
    lost.show(snapshot.lost);
    held.show(snapshot.holders);
  });
}
