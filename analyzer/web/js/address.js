// Keeps the whole view in the page's address, so that a reload or a link shows it again and Back
// steps through it. The address may come from anyone: whatever in it makes no sense is ignored.
import { byId } from './dom.js';
import { chooseSite, chooseSnapshot, onChange, state } from './state.js';

/** @type {{name: string, read: () => string, restore: (value: string) => void}[]} */
const viewParts = [];
let restoring = false;
let section = '';

/**
 * Parts are restored in the order in which they were added, after the snapshot and the site.
 * @param {string} name
 * @param {() => string} read gives "" for the default
 * @param {(value: string) => void} restore
 */
export function keepInAddress(name, read, restore) {
  viewParts.push({ name, read, restore });
}

/**
 * The same for a text field or a list, which hears of a restored value as if the reader had set it.
 * @param {string} id
 * @param {() => string} usual
 */
export function keepControlInAddress(id, usual = () => '') {
  const control = /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(id));
  keepInAddress(
    id,
    () => (control.value === usual() ? '' : control.value),
    (value) => {
      if (control.value === (value || usual())) return;
      control.value = value;
      if (!control.value) control.value = usual();
      control.dispatchEvent(new Event(control instanceof HTMLSelectElement ? 'change' : 'input'));
    },
  );
}

/**
 * "1-5,2-3" as ranges.
 * @param {string} text
 */
export function rangesIn(text) {
  return text
    .split(',')
    .map((pair) => pair.split('-').map(Number))
    .filter(([start, end]) => start >= 0 && end > start && Number.isFinite(end))
    .map(([start, end]) => ({ start, end }));
}

function currentAddress() {
  const { view, site } = state;
  const pairs = [
    ['snapshot', String(view.moment.snapshot_id)],
    ['site', site?.function ?? ''],
    ['stack', String(site?.stackId ?? '')],
    ...viewParts.map(({ name, read }) => [name, read()]),
    ['section', section],
  ];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** @param {boolean} isStep whether Back should undo it; typing is not worth a step for each key */
function noteView(isStep) {
  setTimeout(() => {
    if (restoring || document.body.ariaBusy === 'true' || currentAddress() === location.hash) return;
    history[isStep ? 'pushState' : 'replaceState'](null, '', currentAddress());
  });
}

/** @param {string} id */
export function goToSection(id) {
  section = id;
  byId(id).scrollIntoView();
}

async function restoreView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const { snapshots, recording } = state.index;
  const moment = snapshots.find((each) => String(each.snapshot_id) === given.get('snapshot'));
  const [name, before] = [given.get('site'), section];

  restoring = true;
  await chooseSnapshot(moment?.snapshot_id ?? recording[0].opening_snapshot_id);
  chooseSite(
    name === null ? null : { function: name, stackId: given.has('stack') ? Number(given.get('stack')) : null },
  );
  for (const part of viewParts) part.restore(given.get(part.name) ?? '');
  const wanted = given.get('section') ?? location.hash.slice(1);
  section = document.getElementById(wanted)?.matches('section') ? wanted : '';
  if (section && section !== before) goToSection(section);
  restoring = false;
  noteView(false);
}

/** Shows the view that the address names. Call it once every section is set up. */
export async function followAddress() {
  await restoreView();
  addEventListener('popstate', restoreView);
  onChange(['snapshot', 'site'], () => noteView(true));
  for (const type of ['click', 'dblclick', 'change', 'mouseup', 'keyup', 'input']) {
    addEventListener(type, ({ target }) => noteView(!(target instanceof Element && target.matches('[type=search]'))));
  }
  addEventListener('click', (event) => {
    const link = event.target;
    if (!(link instanceof HTMLAnchorElement)) return;
    event.preventDefault();
    goToSection(link.hash.slice(1));
  });
}
