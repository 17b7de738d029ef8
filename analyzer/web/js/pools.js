// The program's annotated pools, and what was never given back to them.
import { byId, figure } from './dom.js';
import { siteWithCallers } from './stacks.js';
import { onChange, state } from './state.js';
import { SortableTable } from './table.js';

/** @import {PoolFault} from './data.js' */

/** @type {Record<string, string>} */
const POOL_LEAKS = { pool: 'pool never destroyed', segment: 'segment never returned', block: 'block never freed' };

/** @param {PoolFault} fault */
function describePoolFault({ kind, misuse }) {
  return misuse ? `misuse: ${kind.replaceAll('_', ' ')}` : (POOL_LEAKS[kind] ?? kind);
}

export function setUpPools() {
  const name = {
    title: 'Pool',
    key: 'name',
    className: 'name',
    cell: (/** @type {{name: string?}} */ row) => row.name ?? '(unknown)',
  };
  const pools = new SortableTable(
    byId('pool-table'),
    [
      name,
      { title: 'Capacity', key: 'capacity_bytes' },
      { title: 'Used', key: 'used_bytes' },
      { title: 'Segments', key: 'segments', count: true },
      { title: 'Taken fresh', key: 'fresh', count: true },
      { title: 'Reused', key: 'reused', count: true },
    ],
    'capacity_bytes',
    'No pool exists at this snapshot.',
  );
  const faults = new SortableTable(
    byId('pool-faults'),
    [
      name,
      { title: 'By the end of the run', key: 'kind', className: '', cell: describePoolFault },
      {
        title: 'Call site',
        key: 'function',
        className: 'name',
        cell: (row) => siteWithCallers(row.function, row.stack_id),
      },
      { title: 'Count', key: 'count', count: true },
      { title: 'Size', key: 'bytes', cell: (row) => !row.misuse && figure(row.bytes) },
    ],
    'bytes',
  );
  onChange(['snapshot'], () => {
    const { snapshot, run } = state.view;
    byId('pools').hidden = snapshot.pools.length + run.pool_faults.length === 0;
    byId('pool-faults').hidden = run.pool_faults.length === 0;
    pools.show(snapshot.pools);
    faults.show(run.pool_faults);
  });
}
