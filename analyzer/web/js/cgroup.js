// What the service's cgroup is charged for over time, and whom the kernel killed.
import { lastAtMost } from './coverage.js';
import { byId, el, fill, onWidthChange, swatch, themeColour } from './dom.js';
import { formatSize, formatTime } from './format.js';
import { onChange, state } from './state.js';
import { plainTable } from './table.js';
import { timelineAxes } from './timeline.js';

/** @type {[import('./data.js').Charge, string, string][]} from the bottom of the chart upwards */
const CHARGES = [
  ['traced', 'live', "the traced processes' own memory"],
  ['untraced', 'padding', "other processes' own memory"],
  ['tmpfs', 'pinned', 'files in RAM, and shared memory'],
  ['kernel', 'resident', 'page tables, sockets and other kernel memory'],
  ['tracer', 'tracer', 'fragtrace itself'],
  ['other', 'reserved', 'the rest'],
  ['page_cache', 'releasable', 'cached files, which the kernel can drop'],
];

/** @type {uPlot?} */
let cgroupPlot = null;

/** @param {uPlot} plot */
function markKills(plot) {
  plot.over.querySelector('.flags')?.remove();
  const crosses = state.index.kills.map((kill) => {
    const cross = el('span', 'failure-mark', '✕');
    cross.style.left = `${Math.min(plot.valToPos(kill.time_ns, 'x'), plot.over.clientWidth)}px`;
    return cross;
  });
  plot.over.append(el('div', 'flags', ...crosses));
}

/** Each band is drawn up from zero, so the highest comes first. */
function drawCgroup() {
  const samples = state.index.cgroup;
  const bands = CHARGES.map(([, colour], place) => ({
    series: { stroke: themeColour(colour), fill: themeColour(colour), points: { show: false } },
    tops: samples.map((sample) => CHARGES.slice(0, place + 1).reduce((sum, [name]) => sum + sample[name], 0)),
  })).reverse();
  cgroupPlot?.destroy();
  cgroupPlot = new uPlot(
    {
      width: byId('cgroup-chart').clientWidth,
      height: 190,
      padding: [10, 44, 0, 0],
      scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, 1.08 * most] } },
      cursor: { show: false },
      legend: { show: false },
      axes: timelineAxes(),
      series: [
        {},
        ...bands.map((band) => band.series),
        { stroke: themeColour('bad'), width: 2, dash: [7, 3], points: { show: false } },
      ],
      hooks: { draw: [markKills] },
    },
    [
      samples.map((sample) => sample.time_ns),
      ...bands.map((band) => band.tops),
      samples.map((sample) => sample.limit_bytes),
    ],
    byId('cgroup-chart'),
  );
}

/** The sample before the chosen moment; after a kill, the one before that. */
function showCharges() {
  const { cgroup, kills } = state.index;
  const { moment } = state.view;
  const until = Math.min(
    moment.time_ns,
    kills.find((kill) => kill.process_id === moment.process_id)?.time_ns ?? Infinity,
  );
  const times = cgroup.map((sample) => sample.time_ns);
  const sample = cgroup[Math.max(lastAtMost(times, until - 1), 0)];
  const limit = sample.limit_bytes === null ? '' : ` of its ${formatSize(sample.limit_bytes)} limit (dashed)`;
  fill(
    byId('cgroup-charges'),
    el('p', '', `At ${formatTime(sample.time_ns)} it was charged ${formatSize(sample.charged_bytes)}${limit}.`),
    plainTable(
      [
        { title: '', key: 'category', className: '', cell: (row) => [swatch(row.colour), row.category] },
        { title: '', key: 'bytes' },
        { title: '', className: 'prose', cell: (row) => row.meaning },
      ],
      CHARGES.map(([category, colour, meaning]) => ({
        category,
        colour: `var(--${colour})`,
        meaning,
        bytes: sample[category],
      })).filter((row) => row.bytes > 0),
    ),
  );
}

export function setUpCgroup() {
  const { cgroup, kills } = state.index;
  byId('cgroup').hidden = cgroup.length === 0;
  if (byId('cgroup').hidden) return;

  fill(
    byId('cgroup-kills'),
    ...kills.map(({ name, pid, time_ns: time }) =>
      el(
        'p',
        'warning',
        `The kernel killed ${name ?? 'a process'}${pid ? ` (pid ${pid})` : ''} at ${formatTime(time)}.`,
      ),
    ),
  );
  onChange(['snapshot'], showCharges);
  if (cgroup.length < 2) return;
  drawCgroup();
  onChange(['theme'], drawCgroup);
  onWidthChange(byId('cgroup-chart'), drawCgroup);
}
