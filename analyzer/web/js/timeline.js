// Totals over time, with a flag for each snapshot. Address space can be a million times larger
// than RAM, so it has a chart of its own.
import { keepInAddress, rangesIn } from './address.js';
import { momentAndTime, momentName } from './data.js';
import { actionButton, byId, el, fill, labelWidth, onWidthChange, themeColour } from './dom.js';
import { formatCount, formatRoundSize, formatSize, formatTime } from './format.js';
import { chooseSnapshot, onChange, state } from './state.js';

/**
 * @import {Moment} from './data.js'
 * @typedef {{key: 'resident_bytes' | 'live_bytes' | 'virtual_bytes' | 'private_bytes',
 *   label: string, colour: string, dash?: number[]}} Line
 */

/** @type {{height: number, lines: Line[]}[]} */
const TIMELINE_CHARTS = [
  {
    height: 210,
    lines: [
      { key: 'resident_bytes', label: 'Resident (in RAM)', colour: 'resident' },
      { key: 'live_bytes', label: 'Live (not yet freed)', colour: 'live', dash: [7, 3] },
    ],
  },
  {
    height: 130,
    lines: [
      { key: 'virtual_bytes', label: 'Virtual (all mapped)', colour: 'faint' },
      { key: 'private_bytes', label: 'Private (committed)', colour: 'padding', dash: [7, 3] },
    ],
  },
];
const WIDEST_FLAG = 126;
const DOUBLE_CLICK_MS = 300;

/** @type {uPlot[]} */
let timelinePlots = [];

/**
 * Names go to the chosen snapshot, then to marks, and then to others as far as they fit. A name
 * hangs to the right of its line, or else to the left.
 * @param {{moment: Moment, x: number}[]} flags
 * @param {number} width
 * @returns {Map<Moment, 'leftward' | 'rightward'>}
 */
function flagSides(flags, width) {
  const rank = (/** @type {Moment} */ moment) =>
    moment === state.view.moment ? 0 : ['mark', 'failure', 'peak', 'end'].indexOf(moment.kind) + 1 || 9;
  const sides = new Map();
  /** @type {number[][]} */
  const taken = [];
  for (const { moment, x } of [...flags].sort((a, b) => rank(a.moment) - rank(b.moment))) {
    const length = Math.min(labelWidth(momentName(moment)) + 12, WIDEST_FLAG);
    const span = [
      [x, x + length],
      [x - length, x],
    ].find(
      ([from, to]) => to <= width + 40 && from >= -60 && taken.every(([start, end]) => to <= start || from >= end),
    );
    if (!span) continue;
    taken.push(span);
    sides.set(moment, span[0] === x ? 'rightward' : 'leftward');
  }
  return sides;
}

/**
 * @param {Moment} moment
 * @param {number} x
 * @param {string | undefined} side
 */
function flagElement(moment, x, side) {
  const button = actionButton('', momentName(moment), () => chooseSnapshot(moment.snapshot_id));
  const flag = el('div', `flag ${moment.kind} ${side ?? ''}`, side && button);
  button.title = momentAndTime(moment);
  button.tabIndex = -1; // the keyboard has the list of snapshots
  flag.classList.toggle('current', moment === state.view.moment);
  flag.style.left = `${x}px`;
  return flag;
}

/**
 * @param {uPlot} plot
 * @param {HTMLElement} layer
 */
function drawFlags(plot, layer) {
  const width = plot.over.clientWidth;
  const xOf = (/** @type {{time_ns: number}} */ event) => plot.valToPos(event.time_ns, 'x');
  const visible = (/** @type {{time_ns: number}} */ event) => xOf(event) >= -1 && xOf(event) <= width + 1;
  const flags = state.view.moments.filter(visible).map((moment) => ({ moment, x: xOf(moment) }));
  const sides = flagSides(flags, width);
  const crosses = state.view.run.failures.filter(visible).map((failure) => {
    const cross = el('span', 'failure-mark', '✕');
    cross.style.left = `${xOf(failure)}px`;
    return cross;
  });
  fill(layer, ...flags.map(({ moment, x }) => flagElement(moment, x, sides.get(moment))), ...crosses);
}

/**
 * A click waits to see that it is not half of a double one, which only zooms out.
 * @param {uPlot} plot
 */
function chooseNearestOnClick(plot) {
  let [pressedAt, timer] = [0, 0];
  const cancel = () => {
    clearTimeout(timer);
    byId('timeline').ariaBusy = 'false';
  };
  plot.over.addEventListener('dblclick', cancel);
  plot.over.addEventListener('mousedown', (event) => {
    pressedAt = event.clientX;
  });
  plot.over.addEventListener('click', (event) => {
    if (event.target instanceof HTMLButtonElement || Math.abs(event.clientX - pressedAt) > 3) return;
    const time = plot.posToVal(event.clientX - plot.over.getBoundingClientRect().left, 'x');
    const distance = (/** @type {Moment} */ moment) => Math.abs(moment.time_ns - time);
    const nearest = state.view.moments.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    cancel();
    byId('timeline').ariaBusy = 'true';
    timer = setTimeout(() => chooseSnapshot(nearest.snapshot_id).then(cancel), DOUBLE_CLICK_MS);
  });
}

/**
 * Away from the pointer, the legend gives the chosen snapshot's figure.
 * @param {Line} line
 * @returns {uPlot.Series}
 */
function lineSeries({ key, label, colour, dash }) {
  const isEstimate = key === 'live_bytes' && state.view.process.sample_rate > 1;
  return {
    label: isEstimate ? 'Live (estimated)' : label,
    stroke: themeColour(colour),
    fill: `${themeColour(colour)}18`,
    width: 2,
    dash,
    spanGaps: true,
    points: { show: state.view.run.timeline.length < 3 },
    value: (_plot, value, _series, index) => {
      const bytes = index === null ? state.view.totals[key] : value;
      return bytes === null ? '?' : formatSize(bytes);
    },
  };
}

/** @returns {uPlot.Axis[]} */
export function timelineAxes() {
  const rule = { stroke: `${themeColour('rule')}80`, width: 1 };
  const common = { stroke: themeColour('faint'), grid: rule, ticks: rule, font: '12px system-ui, sans-serif' };
  return [
    {
      ...common,
      size: 28,
      space: 70,
      grid: { show: false },
      incrs: [1e5, 1e6, 1e7, 1e8, 1e9]
        .flatMap((unit) => [unit, 2 * unit, 5 * unit])
        .concat([10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 43200, 86400, 864000].map((s) => s * 1e9)),
      values: (_plot, times) => times.map(formatTime),
    },
    {
      ...common,
      size: 76,
      space: 26,
      incrs: Array.from({ length: 60 }, (_, power) => 2 ** power),
      values: (_plot, sizes) => sizes.map(formatRoundSize),
    },
  ];
}

/**
 * @param {{height: number, lines: Line[]}} chart
 * @param {number} position
 */
function timelinePlot({ height, lines }, position) {
  const samples = state.view.run.timeline;
  const times = samples.map((sample) => sample.time_ns);
  const flags = el('div', 'flags');
  const hasFlags = position === 0;
  const plot = new uPlot(
    {
      width: byId('timeline-charts').clientWidth,
      height,
      padding: [hasFlags ? 28 : 10, 44, 0, 0],
      scales: {
        x: { time: false, range: (_plot, from, to) => (from < to ? [from, to] : [0, Math.max(2 * to, 1e6)]) },
        y: { range: (_plot, _least, most) => [0, 1.08 * Math.max(most, 4096)] },
      },
      cursor: { y: false, sync: { key: 'timeline' }, drag: { dist: 4 } },
      axes: timelineAxes(),
      series: [
        {
          label: 'At',
          value: (_plot, time, _series, index) => (index === null ? momentName(state.view.moment) : formatTime(time)),
        },
        ...lines.map(lineSeries),
      ],
      hooks: { draw: hasFlags ? [(drawn) => drawFlags(drawn, flags)] : [] },
    },
    [times, ...lines.map(({ key }) => samples.map((sample) => sample[key]))],
    byId('timeline-charts'),
  );
  plot.over.append(flags);
  chooseNearestOnClick(plot);
  return plot;
}

function showTimeline() {
  const samples = state.view.run.timeline;
  const total = samples.reduce((sum, sample) => sum + sample.merged, 0);
  timelinePlots.forEach((plot) => plot.destroy());
  timelinePlots = samples.length > 1 ? TIMELINE_CHARTS.map(timelinePlot) : [];
  byId('timeline').hidden = timelinePlots.length === 0;
  fill(
    byId('timeline-merged'),
    total > samples.length &&
      `${formatCount(total)} samples are merged ` +
        `into ${formatCount(samples.length)}; each shows the most resident of its neighbours.`,
  );
}

function keepTimeInAddress() {
  const whole = () => ({
    start: state.view.run.timeline[0].time_ns,
    end: state.view.run.timeline.at(-1)?.time_ns ?? 0,
  });
  keepInAddress(
    'time',
    () => {
      const { min = 0, max = Infinity } = timelinePlots[0]?.scales.x ?? {};
      const zoomed = timelinePlots.length > 0 && (min > whole().start || max < whole().end);
      return zoomed ? `${Math.round(min)}-${Math.round(max)}` : '';
    },
    (text) =>
      timelinePlots.forEach((plot) => {
        const { start, end } = rangesIn(text)[0] ?? whole();
        plot.setScale('x', { min: start, max: end });
      }),
  );
}

export function setUpTimeline() {
  keepTimeInAddress();
  onChange(['process', 'theme'], () => {
    byId('timeline').hidden = false;
    showTimeline();
  });
  onChange(['snapshot'], () =>
    timelinePlots.forEach((plot) => {
      plot.redraw(false);
      plot.setLegend({});
    }),
  );
  onWidthChange(byId('timeline-charts'), () =>
    timelinePlots.forEach((plot) => plot.setSize({ width: byId('timeline-charts').clientWidth, height: plot.height })),
  );
}
