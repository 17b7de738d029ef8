// Blocks by their type and size, and how full an allocator's slabs are.
import { byId, el, trackBar } from './dom.js';
import { formatSize } from './format.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/** @import {Column} from './table.js' */

/** @type {Column[]} */
const BLOCK_CLASS_COLUMNS = [
  { title: 'Type', key: 'type', className: 'prose code', cell: (row) => row.type ?? el('span', 'hint', 'unknown') },
  {
    title: 'Each',
    key: 'min_bytes',
    cell: (row) =>
      formatSize(row.min_bytes) + (row.max_bytes > row.min_bytes ? ` to ${formatSize(row.max_bytes)}` : ''),
  },
  { title: 'Blocks', key: 'blocks', count: true },
  { title: 'Size', key: 'bytes' },
  { title: 'Pinned', key: 'pinned_bytes' },
];

/** @type {Column[]} */
const SIZE_CLASS_COLUMNS = [
  { title: 'Slot', key: 'size_bytes' },
  { title: 'Slabs', key: 'slabs', count: true },
  { title: 'Resident', key: 'resident_bytes' },
  { title: 'Live', key: 'live_bytes' },
  { title: 'Blocks', key: 'blocks', count: true },
  { title: 'Slots in use', className: 'scale', cell: (row) => trackBar(0, row.blocks / row.slots, 'live') },
];

export function setUpClasses() {
  const blocks = new SortableTable(byId('block-class-table'), BLOCK_CLASS_COLUMNS, 'bytes');
  const sizes = new SortableTable(byId('size-class-table'), SIZE_CLASS_COLUMNS, 'resident_bytes');
  onChange(['snapshot'], () => {
    const { block_classes: blockClasses, size_classes: sizeClasses } = state.view.snapshot;
    byId('block-classes').hidden = blockClasses.length === 0;
    byId('size-classes').hidden = sizeClasses.length === 0;
    byId('classes').hidden = blockClasses.length + sizeClasses.length === 0;
    blocks.show(blockClasses);
    sizes.show(sizeClasses);
  });
}
