// The flame graph. Its boxes are buttons, so that their text can be found, copied and reached by
// keyboard.
import { keepControlInAddress, keepInAddress } from './address.js';
import { actionButton, byId, el, figure, fill, inputById, selectById, setUsable } from './dom.js';
import { counted, formatShare, formatSize, shortName } from './format.js';
import {
  lacksCallers,
  mergedStacksNote,
  OTHER_FUNCTIONS,
  rowsMatching,
  RUN_WEIGHTS,
  searchWords,
  sumOf,
} from './site_rows.js';
import { leadingWeight } from './sites.js';
import { framesFromSite } from './stacks.js';
import { onChange, state } from './state.js';

/**
 * @import {StackRow, Weight} from './data.js'
 * @typedef {object} Box
 * @property {string} name
 * @property {boolean} library not the program's own code
 * @property {number} bytes its own and its callees'
 * @property {boolean} atLeast stacks whose callers were left out may belong here too
 * @property {boolean} found by the search
 * @property {Box?} parent
 * @property {Map<string, Box>} children
 * @property {HTMLButtonElement?} button while it is drawn
 */

const FLAME_WEIGHTS = {
  live_bytes: 'live bytes',
  pinned_bytes: 'pinned bytes',
  mapped_bytes: 'mapped bytes',
  allocated_bytes: 'allocated bytes (whole run)',
  leaked_bytes: 'unfreed bytes (at the end)',
};
const FLAME_ROW_PIXELS = 22;
const NARROWEST_SHARE = 0.002;
const MOST_BOXES = 4000;
const UNKNOWN_CALLERS = '(callers not in this page)';

/** @type {string[]} the names from the root, left out, down to the box that takes the whole width */
let flameZoom = [];

/**
 * @param {string} name
 * @param {boolean} library
 * @param {Box?} parent
 * @returns {Box}
 */
function newBox(name, library, parent) {
  return { name, library, bytes: 0, atLeast: false, found: false, parent, children: new Map(), button: null };
}

/**
 * Outermost first.
 * @param {StackRow} row
 */
function flamePath(row) {
  const frames = framesFromSite(row.stack_id).reverse();
  const site = { function: row.function ?? OTHER_FUNCTIONS, role: lacksCallers(row) ? 'program' : '' };
  if (frames.length > 0) return frames;
  return lacksCallers(row) ? [{ function: UNKNOWN_CALLERS, role: '' }, site] : [site];
}

/**
 * A stack that matches only by a wrapper or a file has no box of that name, so its site stands in.
 * @param {Box} site
 * @param {string[]} words
 */
function markFound(site, words) {
  const named = ancestry(site).filter(
    (box) => box.parent && words.some((word) => box.name.toLowerCase().includes(word)),
  );
  for (const box of named.length > 0 ? named : [site]) box.found = true;
}

/**
 * @param {StackRow[]} rows
 * @param {Weight} weight
 */
function flameTree(rows, weight) {
  const root = newBox('all', true, null);
  const weighed = rows.filter((each) => each[weight]);
  const partial = weighed.some(lacksCallers);
  const words = searchWords(flameSearch());
  const matching = new Set(words.length > 0 ? rowsMatching(weighed, flameSearch()) : []);
  for (const row of weighed) {
    let box = root;
    root.bytes += row[weight] ?? 0;
    for (const frame of flamePath(row)) {
      const child = box.children.get(frame.function) ?? newBox(frame.function, frame.role !== 'program', box);
      box.children.set(frame.function, child);
      child.bytes += row[weight] ?? 0;
      child.atLeast = partial && framesFromSite(row.stack_id).length > 0;
      box = child;
    }
    if (matching.has(row)) markFound(box, words);
  }
  return root;
}

/** @param {Box} box */
function widestFirst(box) {
  return [...box.children.values()].sort((a, b) => b.bytes - a.bytes);
}

/**
 * @param {Box} box
 * @returns {Box[]} from the root down to the box
 */
function ancestry(box) {
  return box.parent ? [...ancestry(box.parent), box] : [box];
}

function flameSearch() {
  return inputById('flame-search').value.trim().toLowerCase();
}

/**
 * How many matches have no box in the graph, nor one around them.
 * @param {Box} box
 * @returns {number}
 */
function countUnlit(box) {
  if (box.found) return box.button?.isConnected ? 0 : 1;
  return [...box.children.values()].reduce((sum, child) => sum + countUnlit(child), 0);
}

/** @param {Box} root */
function showUnlit(root) {
  const count = countUnlit(root);
  fill(
    byId('flame-unlit'),
    count > 0 && `Too narrow to draw, or outside the zoom: ${counted(count, 'matching frame')}.`,
  );
}

/**
 * @param {Box} root
 * @param {number} bytes
 */
function totalFound(root, bytes) {
  const lead = root.children.has(UNKNOWN_CALLERS) ? 'Matches have at least ' : 'Matches have ';
  fill(byId('flame-found'), ...(flameSearch() ? [lead, figure(bytes), ` (${formatShare(bytes, root.bytes)}).`] : []));
  showUnlit(root);
}

/**
 * As far down the zoom's path as this graph goes.
 * @param {Box} box
 * @returns {Box}
 */
function zoomedBox(box, depth = 0) {
  const child = box.children.get(flameZoom[depth]);
  return child ? zoomedBox(child, depth + 1) : box;
}

/** @param {Box} box */
function describeBox(box) {
  fill(
    byId('flame-details'),
    box.atLeast && 'At least ',
    figure(box.bytes),
    ` (${formatShare(box.bytes, ancestry(box)[0].bytes)}) in `,
    el('code', '', box.name),
  );
}

/**
 * @param {Box} box
 * @param {string} key
 */
function boxInDirection(box, key) {
  const drawn = (/** @type {Box?} */ parent) =>
    parent ? widestFirst(parent).filter((each) => each.button?.isConnected) : [];
  const siblings = drawn(box.parent);
  return {
    ArrowUp: box.parent,
    ArrowDown: drawn(box)[0],
    ArrowLeft: siblings[siblings.indexOf(box) - 1],
    ArrowRight: siblings[siblings.indexOf(box) + 1],
  }[key];
}

/**
 * @param {Box} box
 * @param {number} depth
 * @param {number} left a share of the graph's width
 * @param {number} width
 */
function boxButton(box, depth, left, width) {
  const size = ` (${box.atLeast ? '≥ ' : ''}${formatSize(box.bytes)})`;
  const button = actionButton(box.library ? 'library' : '', width > 0.02 ? shortName(box.name) + size : '', () => {
    flameZoom = ancestry(box)
      .slice(1)
      .map((each) => each.name);
    drawFlame(box);
    showUnlit(ancestry(box)[0]);
    box.button?.focus({ preventScroll: true });
  });
  box.button = button;
  button.classList.toggle('chosen', box.name === state.site?.function);
  button.classList.toggle('found', box.found);
  button.title = box.name + size;
  button.tabIndex = -1;
  Object.assign(button.style, {
    top: `${depth * FLAME_ROW_PIXELS}px`,
    left: `${100 * left}%`,
    width: `${100 * width}%`,
  });
  button.addEventListener('focus', () => describeBox(box));
  button.addEventListener('pointerenter', () => describeBox(box));
  button.addEventListener('keydown', (event) => {
    if (event.key.startsWith('Arrow')) event.preventDefault();
    boxInDirection(box, event.key)?.button?.focus();
  });
  return button;
}

/** @param {Box} widest the box that takes the whole width */
function drawFlame(widest) {
  const above = ancestry(widest).slice(0, -1);
  const buttons = above.map((box, depth) => boxButton(box, depth, 0, 1));
  const queue = [{ box: widest, depth: above.length, left: 0 }];
  let rows = 0;
  for (const { box, depth, left } of queue) {
    if (buttons.length >= MOST_BOXES) break;
    buttons.push(boxButton(box, depth, left, box.bytes / widest.bytes));
    rows = depth + 1;
    let next = left;
    for (const child of widestFirst(box).filter((each) => each.bytes >= NARROWEST_SHARE * widest.bytes)) {
      queue.push({ box: child, depth: depth + 1, left: next });
      next += child.bytes / widest.bytes;
    }
  }
  const graph = el('div', '', ...buttons);
  graph.style.height = `${rows * FLAME_ROW_PIXELS}px`;
  buttons[above.length].tabIndex = 0;
  fill(byId('flame-graph'), graph);
  describeBox(widest);
  setUsable('flame-reset', above.length > 0 || flameSearch() !== '');
}

function showFlame() {
  const weight = /** @type {Weight} */ (selectById('flame-weight').value);
  const rows = RUN_WEIGHTS.includes(weight) ? state.view.run.sites : state.view.snapshot.usage;
  const root = flameTree(rows, weight);
  fill(
    byId('flame-merged'),
    mergedStacksNote(rows),
    root.children.has(UNKNOWN_CALLERS) &&
      ' The callers of some stacks are not in this page, so boxes marked ≥ are lower bounds.',
  );
  if (root.bytes > 0) {
    drawFlame(zoomedBox(root));
  } else {
    fill(byId('flame-graph'), el('p', 'hint', 'No stack is known to have any of these bytes.'));
    fill(byId('flame-details'));
  }
  totalFound(root, sumOf(rowsMatching(rows, flameSearch()), weight));
}

export function setUpFlame() {
  fill(byId('flame-weight'), ...Object.entries(FLAME_WEIGHTS).map(([weight, text]) => new Option(text, weight)));
  byId('flame-weight').addEventListener('change', showFlame);
  byId('flame-search').addEventListener('input', showFlame);
  byId('flame-reset').addEventListener('click', () => {
    flameZoom = [];
    inputById('flame-search').value = '';
    showFlame();
  });
  keepControlInAddress('flame-weight', leadingWeight);
  keepControlInAddress('flame-search');
  keepInAddress(
    'flame',
    () => flameZoom.join('\n'),
    (names) => {
      flameZoom = names ? names.split('\n') : [];
      showFlame();
    },
  );
  onChange(['process'], () => {
    selectById('flame-weight').value = leadingWeight();
  });
  onChange(['snapshot', 'site'], showFlame);
}
