// Allocations that failed, and how the request compares with the room that there was.
import { momentName } from './data.js';
import { actionButton, byId, el, fill, trackBar } from './dom.js';
import { formatSize, formatTime } from './format.js';
import { siteWithCallers } from './stacks.js';
import { chooseSnapshot, onChange, state } from './state.js';
import { plainTable, SortableTable } from './table.js';

/** @import {Failure} from './data.js' */

/** @type {Record<string, string>} */
const FAILURE_CAUSES = {
  fragmentation: 'no single hole was large enough',
  address_space: 'not enough address space was free',
  rlimit: 'a limit was reached',
  map_count: 'too many mappings',
  commit: 'the kernel would not promise the memory',
  invalid: 'a bad argument',
};

/** @param {Failure} failure */
function failureCause({ cause, limit_name: limit }) {
  return (FAILURE_CAUSES[cause] ?? cause) + (limit ? ` (${limit})` : '');
}

/** @param {Failure} failure */
function failureMoment(failure) {
  const moment = state.view.moments.find((each) => each.snapshot_id === failure.snapshot_id);
  const time = formatTime(failure.time_ns);
  return moment ? actionButton('', `${momentName(moment)}, ${time}`, () => chooseSnapshot(moment.snapshot_id)) : time;
}

/** Draws the failure of this snapshot to scale, or else the largest for which there was room in all. */
function showFailureBars() {
  const { run, moment } = state.view;
  const failure =
    run.failures.find((each) => each.snapshot_id === moment.snapshot_id) ??
    run.failures.filter((each) => each.cause === 'fragmentation').sort((a, b) => b.size_bytes - a.size_bytes)[0];
  if (!failure) {
    fill(byId('failure-bars'));
    return;
  }
  const bars = [
    { name: 'Free in all', bytes: failure.free_bytes, colour: 'reserved' },
    { name: 'Asked for', bytes: failure.size_bytes, colour: 'bad' },
    { name: 'Largest free region', bytes: failure.largest_free_bytes, colour: 'reserved' },
  ];
  fill(
    byId('failure-bars'),
    el(
      'p',
      '',
      ...siteWithCallers(failure.function, failure.stack_id),
      ` asked for ${formatSize(failure.size_bytes)} in one piece at ${formatTime(failure.time_ns)}; ${failureCause(failure)}:`,
    ),
    plainTable(
      [
        { title: '', className: '', cell: (bar) => bar.name },
        { title: '', key: 'bytes' },
        {
          title: '',
          className: 'scale',
          cell: (bar) =>
            trackBar(0, (bar.bytes ?? 0) / Math.max(...bars.map((each) => each.bytes ?? 0), 1), bar.colour),
        },
      ],
      bars,
    ),
  );
}

export function setUpFailures() {
  const table = new SortableTable(
    byId('failure-table'),
    [
      {
        title: 'Call site',
        key: 'function',
        className: 'name',
        cell: (row) => siteWithCallers(row.function, row.stack_id),
      },
      { title: 'First failed', key: 'time_ns', className: '', cell: failureMoment },
      { title: 'Asked for', key: 'size_bytes' },
      { title: 'Largest free', key: 'largest_free_bytes' },
      { title: 'Times', key: 'count', count: true },
      { title: 'Cause', key: 'cause', className: 'prose', cell: failureCause },
    ],
    'time_ns',
    'None.',
    false,
  );
  onChange(['process'], () => {
    byId('failures').hidden = state.view.run.failures.length === 0;
    table.show(state.view.run.failures);
  });
  onChange(['snapshot'], showFailureBars);
}
