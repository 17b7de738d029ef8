// The top of the page: what was recorded, and the process, snapshot and site being shown.
import { momentAndTime, momentName } from './data.js';
import { byId, el, fill, selectById, setUsable } from './dom.js';
import { formatCount, formatSize, formatTime, shortName } from './format.js';
import { markChosenSiteButtons } from './stacks.js';
import { chooseSite, chooseSnapshot, onChange, state } from './state.js';

/** @import {Moment, Process} from './data.js' */

/** @param {Moment} moment */
export function momentOption(moment) {
  const resident = moment.resident_bytes === null ? '' : `, ${formatSize(moment.resident_bytes)} in RAM`;
  const peak = moment.is_peak && momentName(moment) !== 'peak' ? ', the peak' : '';
  return new Option(momentAndTime(moment) + resident + peak, String(moment.snapshot_id));
}

function listProcesses() {
  const { processes, snapshots, recording } = state.index;
  const present = new Set(snapshots.map((moment) => moment.process_id));
  const absent = el('optgroup');
  absent.label = 'Not in this page: write one with fragtrace html --process ID';
  absent.disabled = true;
  for (const process of processes) {
    const peak = process.peak_resident_bytes === null ? '' : `, peak ${formatSize(process.peak_resident_bytes)}`;
    const child = process.forked ? `, forked from ${process.parent_id}` : '';
    const text = `${process.process_id}: pid ${process.pid}${child}: ${process.command.slice(0, 60)}${peak}`;
    (present.has(process.process_id) ? byId('process') : absent).append(new Option(text, String(process.process_id)));
  }
  if (absent.children.length > 0) byId('process').append(absent);
  byId('process-field').hidden = recording[0].processes === 1;
}

/** @param {Process} process */
function howItEnded(process) {
  const status = process.exit_status;
  if (process.inspected) return 'inspected while running, so without stacks';
  const ending =
    {
      exit: status === null ? 'exited' : `exited with status ${status}`,
      signal: status === null ? 'was killed' : `was killed by signal ${status - 128}`,
      exec: 'called exec',
      limit: "ran on beyond the recording's limit",
      running: 'was still running',
    }[process.ended_by ?? ''] ?? 'was last seen';
  return `${ending} after ${formatTime(process.ended_ns - process.started_ns)}`;
}

/** What the page left out to stay small; each section speaks for its own detail. */
function omissions() {
  const {
    index: { recording, snapshots },
    view: { moment, moments },
  } = state;
  const processes = new Set(snapshots.map((each) => each.process_id)).size;
  return [
    processes < recording[0].processes &&
      `This page holds the ${formatCount(processes)} largest of ` +
        `${formatCount(recording[0].processes)} processes; for another, use fragtrace html --process ID.`,
    moments.length < moment.siblings &&
      `This page holds ${formatCount(moments.length)} of this ` +
        `process's ${formatCount(moment.siblings)} snapshots; for another, use fragtrace html --at WHEN.`,
  ];
}

function showProcess() {
  const { process, moments } = state.view;
  document.title = `${process.command.slice(0, 60)} · fragtrace`;
  fill(byId('command'), process.command);
  document.body.classList.toggle('sampled', process.sample_rate > 1);
  fill(
    byId('about'),
    [`pid ${process.pid}`, process.arch, process.allocator, howItEnded(process)].filter(Boolean).join(' · '),
  );
  fill(byId('omissions'), omissions().filter(Boolean).join(' '));
  fill(byId('snapshot'), ...moments.map(momentOption));
  selectById('process').value = String(process.process_id);
}

/**
 * @param {number} step
 * @returns {Moment | undefined}
 */
function neighbouringMoment(step) {
  const { moments, moment } = state.view;
  return moments[moments.indexOf(moment) + step];
}

function showMoment() {
  const { moment } = state.view;
  selectById('snapshot').value = String(moment.snapshot_id);
  setUsable('earlier', neighbouringMoment(-1) !== undefined);
  setUsable('later', neighbouringMoment(1) !== undefined);
  for (const element of document.querySelectorAll('.moment')) {
    element.textContent = `at ${momentAndTime(moment)}`;
  }
}

function showChosenSite() {
  byId('chosen-site').hidden = state.site === null;
  fill(byId('chosen-site'), '✕ ', el('code', '', state.site && shortName(state.site.function)));
  markChosenSiteButtons();
}

/** Stays at the same mark, or at the peak, if the other process has that too. */
function chooseProcess() {
  const { moment } = state.view;
  const moments = state.index.snapshots.filter((each) => each.process_id === Number(selectById('process').value));
  const alike = moments.filter((each) =>
    moment.kind === 'mark' ? each.label === moment.label : momentName(moment) === 'peak' && each.is_peak,
  );
  const chosen = alike.find((each) => each.use === moment.use) ?? alike.at(-1) ?? moments.at(-1);
  if (chosen) chooseSnapshot(chosen.snapshot_id);
}

export function setUpChooser() {
  const { recording, version } = state.index;
  listProcesses();
  fill(
    byId('footer'),
    `Recorded ${recording[0].started_at}. Written by fragtrace ${version}. ` +
      'Figures describe the program alone, without the tracer; point at one for its exact value.',
  );
  const bar = byId('bar');
  new ResizeObserver(() => document.body.style.setProperty('--bar-height', `${bar.offsetHeight}px`)).observe(bar);
  byId('process').addEventListener('change', chooseProcess);
  byId('snapshot').addEventListener('change', () => chooseSnapshot(Number(selectById('snapshot').value)));
  for (const [id, step] of Object.entries({ earlier: -1, later: 1 })) {
    byId(id).addEventListener('click', () => {
      const moment = neighbouringMoment(step);
      if (moment) chooseSnapshot(moment.snapshot_id);
    });
  }
  byId('chosen-site').addEventListener('click', () => chooseSite(null));
  document.addEventListener('keydown', (event) => {
    if (event.key === 'Escape' && !(event.target instanceof HTMLInputElement)) chooseSite(null);
  });
  onChange(['process'], showProcess);
  onChange(['snapshot'], showMoment);
  onChange(['site'], showChosenSite);
}

/** Runs after the sections have decided whether they have anything to show. */
export function hideDeadLinks() {
  for (const link of byId('bar').querySelectorAll('a')) link.hidden = byId(link.hash.slice(1)).hidden;
}
