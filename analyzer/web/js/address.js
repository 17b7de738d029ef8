// Keeps the whole view in the page's address, so that a reload or a link shows it again and Back
// steps through it. The address may come from anyone: whatever in it makes no sense is ignored.
import { byId } from './dom.js';
import { chooseSite, chooseSnapshot, onChange, state } from './state.js';

/** @type {{name: string, read: () => string, restore: (value: string) => void}[]} */
const viewParts = [];
let restoring = false;
let hasJumped = false;
/** @type {EventTarget?} the search field whose text made the last step */
let typedIn = null;

const SCROLL_REST_MS = 150;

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

/** The section at the top of the window, and how many of its pixels are above that. */
function placeOnPage() {
  const below = (/** @type {Element} */ section) =>
    Math.round(section.getBoundingClientRect().top - parseFloat(getComputedStyle(section).scrollMarginTop));
  const top = [...document.querySelectorAll('section:not([hidden])')].findLast((section) => below(section) <= 1);
  return top
    ? [
        ['section', top.id],
        ['offset', below(top) < -1 ? String(-below(top)) : ''],
      ]
    : [];
}

/** @param {string} address */
function withoutPlace(address) {
  return address.replace(/&section=.*/, '');
}

function currentAddress() {
  const { view, site } = state;
  const pairs = [
    ['snapshot', String(view.moment.snapshot_id)],
    ['site', site?.function ?? ''],
    ['stack', String(site?.stackId ?? '')],
    ...viewParts.map(({ name, read }) => [name, read()]),
    ...placeOnPage(),
  ];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/**
 * Back undoes each change of the view and each jump, but a search only as a whole, and no scrolling.
 * @param {EventTarget?} source
 */
function noteView(source = null) {
  setTimeout(() => {
    if (restoring || document.body.ariaBusy === 'true') return;
    const address = currentAddress();
    const field = source instanceof Element && source.matches('[type=search]') ? source : null;
    const changed = withoutPlace(address) !== withoutPlace(location.hash);
    const isStep = hasJumped || (changed && (field === null || field !== typedIn));
    if (changed || hasJumped) typedIn = field;
    hasJumped = false;
    if (address !== location.hash) history[isStep ? 'pushState' : 'replaceState'](null, '', address);
  });
}

/**
 * Takes the keyboard's focus there too.
 * @param {string} id
 */
export function goToSection(id) {
  const section = byId(id);
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
  hasJumped = true;
}

/** @param {URLSearchParams} given */
function restorePlace(given) {
  const section = document.getElementById(given.get('section') ?? location.hash.slice(1));
  if (section?.matches('section')) {
    section.scrollIntoView();
    scrollBy(0, Number(given.get('offset')) || 0);
  } else {
    scrollTo(0, 0);
  }
}

async function restoreView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const { snapshots, recording } = state.index;
  const moment = snapshots.find((each) => String(each.snapshot_id) === given.get('snapshot'));
  const name = given.get('site');

  restoring = true;
  await chooseSnapshot(moment?.snapshot_id ?? recording[0].opening_snapshot_id);
  chooseSite(
    name === null ? null : { function: name, stackId: given.has('stack') ? Number(given.get('stack')) : null },
  );
  for (const part of viewParts) part.restore(given.get(part.name) ?? '');
  restorePlace(given);
  restoring = false;
  typedIn = null;
  history.replaceState(null, '', currentAddress());
}

/** Shows the view that the address names. Call it once every section is set up. */
export async function followAddress() {
  history.scrollRestoration = 'manual';
  await restoreView();
  addEventListener('popstate', restoreView);
  onChange(['snapshot', 'site'], () => noteView());
  let resting = 0;
  addEventListener('scroll', () => {
    clearTimeout(resting);
    resting = setTimeout(noteView, SCROLL_REST_MS);
  });
  for (const type of ['click', 'dblclick', 'change', 'mouseup', 'keyup', 'input']) {
    addEventListener(type, ({ target }) => noteView(target));
  }
  addEventListener('click', (event) => {
    const link = event.target;
    if (!(link instanceof HTMLAnchorElement)) return;
    event.preventDefault();
    goToSection(link.hash.slice(1));
  });
}
