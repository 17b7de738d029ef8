// All the processes together. Resident sizes would count shared pages once for each process.
import { byId, figure, fill, onWidthChange, themeColour } from './dom.js';
import { counted, formatSize, formatTime } from './format.js';
import { onChange, state } from './state.js';
import { timelineAxes } from './timeline.js';

/** @type {uPlot?} */
let treePlot = null;

function drawTree() {
  const { tree } = state.index;
  const series = (/** @type {string} */ label, /** @type {string} */ colour) => ({
    label,
    stroke: themeColour(colour),
    width: 2,
    value: (/** @type {uPlot} */ _plot, /** @type {number?} */ bytes) => (bytes === null ? '' : formatSize(bytes)),
  });
  treePlot?.destroy();
  treePlot = new uPlot(
    {
      width: byId('tree-chart').clientWidth,
      height: 170,
      padding: [10, 44, 0, 0],
      scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, 1.08 * most] } },
      cursor: { y: false },
      axes: timelineAxes(),
      series: [
        { label: 'At', value: (_plot, time) => (time === null ? '' : formatTime(time)) },
        series('In RAM (PSS)', 'resident'),
        { ...series('Live', 'live'), dash: [7, 3] },
      ],
    },
    [tree.map((row) => row.time_ns), tree.map((row) => row.pss_bytes), tree.map((row) => row.live_bytes)],
    byId('tree-chart'),
  );
}

export function setUpTree() {
  const { tree } = state.index;
  byId('tree').hidden = tree.length < 2 || tree.every((row) => row.processes < 2);
  if (byId('tree').hidden) return;

  const most = tree.reduce((a, b) => (b.pss_bytes > a.pss_bytes ? b : a));
  fill(
    byId('tree-most'),
    'With shared pages counted once, the most in RAM was ',
    figure(most.pss_bytes),
    `, in ${counted(most.processes, 'process image')} at ${formatTime(most.time_ns)}.`,
  );
  drawTree();
  onChange(['theme'], drawTree);
  onWidthChange(byId('tree-chart'), drawTree);
}
