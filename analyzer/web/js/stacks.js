// Call stacks: looking them up, listing them, and choosing a site.
import { actionButton, el, fill } from './dom.js';
import { shortName } from './format.js';
import { readColumns } from './parts.js';
import { chooseSite, state } from './state.js';

/**
 * @import {Site} from './state.js'
 * @typedef {{function: string, location: string, inlined: boolean, role: string}} Frame
 * @typedef {{frames: Frame[], site: number}} Stack innermost first; `site` is a position in it
 */

export const NO_STACK = '(no call stack)';
const WRAPPERS_SHOWN = 2;

/** @type {Map<number, Stack>} */
const stacksById = new Map();

/**
 * Drops what runs before main() or a thread's own function, which is the same in every stack.
 * @param {Frame[]} frames
 * @param {number} site
 */
function withoutStartUp(frames, site) {
  const isStartUp = (/** @type {Frame?} */ frame) => frame?.role === 'libc';
  let end = frames.length;
  if (end - 2 > site && isStartUp(frames[end - 2])) end--;
  while (end - 1 > site && isStartUp(frames[end - 1])) end--;
  return frames.slice(0, end);
}

export async function loadStacks() {
  /** @type {{frames: [string, string, number, string][], stacks: number[][]}} */
  const part = await readColumns('stacks');
  const frames = part.frames.map(([name, location, inlined, role]) => ({
    function: name,
    location,
    inlined: inlined !== 0,
    role,
  }));
  for (const [id, site, ...numbers] of part.stacks) {
    stacksById.set(id, {
      frames: withoutStartUp(
        numbers.map((n) => frames[n]),
        site,
      ),
      site,
    });
  }
}

/**
 * With the wrappers inside its site; empty if the page had no room for this stack.
 * @param {number?} stackId
 */
export function allFrames(stackId) {
  return stacksById.get(stackId ?? 0)?.frames ?? [];
}

/**
 * From the call site outwards; empty if the page had no room for this stack.
 * @param {number?} stackId
 */
export function framesFromSite(stackId) {
  const stack = stackId === null ? undefined : stacksById.get(stackId);
  return stack ? stack.frames.slice(stack.site) : [];
}

/**
 * @param {number?} stackId
 * @returns {string?}
 */
export function functionOf(stackId) {
  return framesFromSite(stackId)[0]?.function ?? null;
}

/**
 * @param {number?} stackId
 * @param {string} name
 */
export function passesThrough(stackId, name) {
  return framesFromSite(stackId).some((frame) => frame.function === name);
}

/**
 * Whether a finding blames this function for what it calls, and not for its own blocks.
 * @param {string} name
 */
export function isBlamedCaller(name) {
  const sites = state.view.snapshot.findings.flatMap((finding) => finding.sites);
  return sites.some((site) => site.function === name && (functionOf(site.stack_id) ?? name) !== name);
}

/**
 * Whether the map has anything of that function to light. It has nothing of a file that is not mapped.
 * @param {string?} name
 */
export function isOnMap(name) {
  return name !== null && (isBlamedCaller(name) || state.view.snapshot.usage.some((row) => row.function === name));
}

/**
 * Whether a stack belongs to the chosen site. The answer is fast enough to ask for every block.
 * @returns {(stackId: number?) => boolean}
 */
export function chosenStackTest() {
  const { site, view } = state;
  if (site === null) return () => false;
  if (site.stackId !== null) return (stackId) => stackId === site.stackId;
  if (isBlamedCaller(site.function)) return remembering((stackId) => passesThrough(stackId, site.function));
  /** @type {Map<number?, boolean>} */
  const known = new Map(view.snapshot.usage.map((row) => [row.stack_id, row.function === site.function]));
  known.set(null, site.function === NO_STACK);
  return remembering((stackId) => functionOf(stackId) === site.function, known);
}

/**
 * @param {(stackId: number?) => boolean} test
 * @param {Map<number?, boolean>} known
 * @returns {(stackId: number?) => boolean}
 */
function remembering(test, known = new Map()) {
  return (stackId) => {
    if (!known.has(stackId)) known.set(stackId, test(stackId));
    return known.get(stackId) === true;
  };
}

/**
 * @param {Frame} frame
 * @param {boolean} isSite
 */
function frameItem(frame, isSite) {
  const place = [frame.location, frame.inlined ? '(inlined)' : ''].join(' ').trim();
  return el(
    'li',
    isSite ? 'site-frame' : frame.role === 'program' ? '' : 'library',
    el('code', '', frame.function),
    place && ' ',
    place && el('span', 'hint', place),
  );
}

/**
 * A stack as a list, each function above its caller.
 * @param {number} stackId
 * @param {number} most how many callers to show
 */
export function stackList(stackId, most = Infinity) {
  const stack = stacksById.get(stackId);
  if (!stack) {
    return el(
      'p',
      'merged',
      'The page had no room for this stack. See it with fragtrace sql: ',
      el('code', '', `SELECT * FROM frames WHERE stack_id = ${stackId}`),
    );
  }
  const { frames, site } = stack;
  const first = site > WRAPPERS_SHOWN + 1 ? site - WRAPPERS_SHOWN : 0;
  const shown = frames.slice(first, site + 1 + most);
  const hidden = frames.length - first - shown.length;
  return el(
    'ol',
    'stack',
    first > 0 && el('li', 'hint', `${first} frames inside libraries`),
    ...shown.map((frame, i) => frameItem(frame, first + i === site)),
    hidden > 0 && el('li', 'hint', `and ${hidden} more`),
    shown.length === 0 && el('li', 'hint', NO_STACK),
  );
}

/** @param {HTMLElement} button */
function markIfChosen(button) {
  const { site } = state;
  button.ariaPressed = String(
    site !== null && button.dataset.function === site.function && button.dataset.stack === String(site.stackId),
  );
}

export function markChosenSiteButtons() {
  document.querySelectorAll('button.site').forEach((b) => markIfChosen(/** @type {HTMLElement} */ (b)));
}

/**
 * A function's name, which chooses that site, or clears it if it is chosen already.
 * @param {string?} name
 * @param {number?} stackId
 */
export function siteButton(name, stackId = null) {
  /** @type {Site} */
  const site = { function: name ?? NO_STACK, stackId };
  const button = actionButton('site code', '', () => chooseSite(button.ariaPressed === 'true' ? null : site));
  // An ellipsis must spare the line in a script's "handle (app.py:18)", and the file too if it is short.
  const [start, place] = shortName(site.function).split(/( \([^()]{0,14}:\d+\)$|:\d+\)$)/);
  fill(button, el('span', 'shortened', start), place && el('span', 'place', place));
  button.title = site.function;
  button.dataset.function = site.function;
  button.dataset.stack = String(stackId);
  markIfChosen(button);
  return button;
}

/**
 * One stack on one line: its site's button, its line and its nearest callers.
 * @param {string?} name
 * @param {number?} stackId
 */
export function siteWithCallers(name, stackId) {
  const [site, ...callers] = framesFromSite(stackId).slice(0, 4);
  const line = site?.location.includes(':') ? ` ${site.location}` : '';
  const hint = el('span', 'hint', line, ...callers.map((frame) => ` ← ${shortName(frame.function)}`));
  hint.title = hint.textContent ?? '';
  const button = siteButton(name, stackId);
  button.style.maxWidth = `max(4rem, 100% - ${line ? line.length + 2 : 0}ch)`;
  return [button, hint];
}
