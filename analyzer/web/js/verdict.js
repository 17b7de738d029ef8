// What the page opens on: the verdict, the totals and the ledger.
import { goToSection } from './address.js';
import { momentAndTime } from './data.js';
import { actionButton, byId, el, figure, fill, swatch, withCode } from './dom.js';
import { formatShare, formatSize } from './format.js';
import { notableFunctions } from './site_rows.js';
import { isOnMap, siteButton, stackList } from './stacks.js';
import { chooseSnapshot, onChange, state } from './state.js';
import { plainTable } from './table.js';

/** @import {Finding, Moment, Totals} from './data.js' */

/** @type {[keyof Totals, string, string][]} */
const HEADLINE_FIGURES = [
  ['live_bytes', 'Live', 'allocated and not yet freed'],
  ['resident_bytes', 'Resident', 'in RAM now (RSS)'],
  ['private_bytes', 'Private', 'committed: writable, touched or not'],
  ['virtual_bytes', 'Virtual', 'all mapped address space'],
  ['largest_free_bytes', 'Largest free', 'biggest mapping that would fit'],
];

const GRAVE_CAVEATS = ['damaged', 'incomplete', 'lost_events', 'untraced_root'];

/** The map has one colour for all that is outside the heaps; the ledger has shades of it. */
const outsideHeaps = (/** @type {number} */ percent) => `color-mix(in srgb, var(--resident) ${percent}%, var(--paper))`;

const LEDGER_CATEGORIES = [
  ['live', 'var(--live)', 'blocks not yet freed, where they are in RAM'],
  ['padding', 'var(--padding)', "the allocator's rounding and headers"],
  ['pinned', 'var(--pinned)', 'free, but stuck on a page with a live block'],
  ['releasable', 'var(--releasable)', 'free pages that the allocator could return'],
  ['cached', 'color-mix(in srgb, var(--releasable) 55%, var(--paper))', "free, but held in threads' caches"],
  ['mapped', outsideHeaps(100), 'mapped by the program; no blocks are visible'],
  ['static', outsideHeaps(85), 'global variables'],
  ['stack', outsideHeaps(70), "threads' stacks"],
  ['file', outsideHeaps(55), 'code and mapped files'],
  ['shared', outsideHeaps(40), 'shared memory'],
  ['other', outsideHeaps(25), "the allocator's tables, and the rest"],
  ['unknown', outsideHeaps(15), 'heap whose contents could not be seen'],
];

/** @param {Finding} finding */
function findingBody(finding) {
  const names = notableFunctions(finding.sites).filter(isOnMap);
  const stackId = finding.sites[0]?.function ? finding.sites[0].stack_id : null;
  return [
    el('p', 'summary', ...withCode(finding.summary)),
    stackId !== null && stackList(stackId, 2),
    ...finding.remedies.map((remedy, i) =>
      el('p', 'remedy', i === 0 && el('strong', '', 'What to do: '), ...withCode(remedy.text)),
    ),
    finding.command && el('p', 'command', 'To predict the gain: ', el('code', '', finding.command)),
    names.length > 0 &&
      el(
        'div',
        'tools',
        el('strong', '', 'Show on the map:'),
        ...names.map((name) => {
          const button = siteButton(name);
          button.addEventListener('click', () => state.site && goToSection('map'));
          return button;
        }),
      ),
  ];
}

/** @param {Finding} finding */
function causeLabel({ cause }) {
  return cause && el('span', 'moment', ` (cause: ${cause.replaceAll('_', ' ')})`);
}

/** @param {{snapshot_id: number, title: string}} other */
function otherMoment({ snapshot_id: id, title }) {
  const moment = state.view.moments.find((each) => each.snapshot_id === id);
  const button = moment && actionButton('', `Show ${momentAndTime(moment)}`, () => chooseSnapshot(id));
  return el('p', 'other-moment', `At another moment: ${title}. `, button);
}

function showFindings() {
  const [verdict, ...others] = state.view.snapshot.findings;
  const classOf = (/** @type {Finding} */ finding) => (finding.problem ? 'finding problem' : 'finding');
  fill(
    byId('findings'),
    el('div', classOf(verdict), el('h2', '', verdict.title, causeLabel(verdict)), ...findingBody(verdict)),
    ...others.map((finding) =>
      el(
        'details',
        classOf(finding),
        el('summary', '', `Also: ${finding.title}`, causeLabel(finding)),
        ...findingBody(finding),
      ),
    ),
    ...state.view.snapshot.other_moments.map(otherMoment),
  );
}

/** Many programs free everything before they exit, and then the end says little. */
function pointToPeak() {
  const { moments, moment } = state.view;
  const resident = (/** @type {Moment} */ each) => each.resident_bytes ?? 0;
  const peak = moments.reduce((a, b) => (resident(b) > resident(a) ? b : a));
  byId('peak').hidden = moment.kind !== 'end' || resident(peak) < 1.5 * resident(moment) + (4 << 20);
  fill(
    byId('peak'),
    `Earlier it held ${formatSize(resident(peak))}. `,
    actionButton('', `Show ${momentAndTime(peak)}`, () => chooseSnapshot(peak.snapshot_id)),
  );
}

function showFigures() {
  fill(
    byId('figures'),
    ...HEADLINE_FIGURES.map(([key, name, meaning]) => {
      const value = el('dd', '', figure(state.view.totals[key]));
      value.dataset.column = key;
      const estimated = key === 'live_bytes' && state.view.process.sample_rate > 1;
      return el('div', '', el('dt', '', name, estimated && ', estimated'), value, el('dd', 'hint', meaning));
    }),
  );
}

/** @param {{category: string, colour: string, bytes: number}} row */
function ledgerSlice({ category, colour, bytes }) {
  const slice = el('span');
  slice.style.flex = `${bytes} 0 0`;
  slice.style.background = colour;
  slice.title = `${category}: ${formatSize(bytes)}`;
  return slice;
}

function showLedger() {
  const {
    snapshot: { ledger },
    totals,
  } = state.view;
  const total = totals.resident_bytes;
  const rows = LEDGER_CATEGORIES.map(([category, colour, meaning]) => ({
    category,
    colour,
    meaning,
    bytes: ledger.find((row) => row.category === category)?.bytes ?? 0,
    error: ledger.find((row) => row.category === category)?.error_bytes,
  })).filter((row) => row.bytes > 0);
  if (total === null || rows.length === 0) {
    fill(byId('ledger'), el('p', 'hint', 'What was in RAM could not be read at this snapshot.'));
    return;
  }
  fill(
    byId('ledger'),
    el('h2', '', `Where the ${formatSize(total)} in RAM goes`),
    el('div', 'ledger-bar', ...rows.map(ledgerSlice)),
    plainTable(
      [
        { title: '', key: 'category', className: '', cell: (row) => [swatch(row.colour), row.category] },
        { title: '', key: 'bytes' },
        { title: '', cell: (row) => formatShare(row.bytes, total) },
        {
          title: '',
          className: 'prose',
          cell: (row) => (row.error ? `±${formatSize(row.error)}; ` : '') + row.meaning,
        },
      ],
      rows,
    ),
  );
}

/** Missing events put every figure in doubt, so they come before the verdict. */
function showCaveats() {
  const {
    snapshot: { caveats },
    totals,
  } = state.view;
  const isGrave = (/** @type {{kind: string}} */ caveat) => GRAVE_CAVEATS.includes(caveat.kind);
  const remarks = caveats.filter((caveat) => !isGrave(caveat)).map((caveat) => caveat.text);
  if (!totals.exact && !totals.derived) {
    remarks.push('The process ran on during this snapshot, so its figures may differ slightly.');
  }
  fill(byId('warnings'), ...caveats.filter(isGrave).map((caveat) => el('p', 'warning', ...withCode(caveat.text))));
  fill(byId('caveats'), ...withCode(remarks.join(' ')));
}

export function setUpVerdict() {
  onChange(['snapshot'], () => {
    showFindings();
    pointToPeak();
    showFigures();
    showLedger();
    showCaveats();
  });
}
