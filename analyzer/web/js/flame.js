// The flame graph. Its boxes are buttons, so that their text can be found, copied and reached by
// keyboard.
import { actionButton, byId, el, figure, fill, selectById } from './dom.js';
import { formatShare, formatSize } from './format.js';
import { mergedStacksNote, OTHER_FUNCTIONS, RUN_WEIGHTS } from './site_rows.js';
import { leadingWeight } from './sites.js';
import { framesFromSite } from './stacks.js';
import { onChange, state } from './state.js';

/**
 * @import {StackRow, Weight} from './data.js'
 * @typedef {object} Box
 * @property {string} name
 * @property {boolean} library not the program's own code
 * @property {number} bytes its own and its callees'
 * @property {Box?} parent
 * @property {Map<string, Box>} children
 * @property {HTMLButtonElement?} button while it is drawn
 */

const FLAME_WEIGHTS = {
  live_bytes: 'live bytes',
  pinned_bytes: 'pinned bytes',
  mapped_bytes: 'mapped bytes',
  allocated_bytes: 'allocated bytes (whole run)',
  leaked_bytes: 'leaked bytes (at the end)',
};
const FLAME_ROW_PIXELS = 22;
const NARROWEST_SHARE = 0.002;
const MOST_BOXES = 4000;

/**
 * @param {string} name
 * @param {boolean} library
 * @param {Box?} parent
 * @returns {Box}
 */
function newBox(name, library, parent) {
  return { name, library, bytes: 0, parent, children: new Map(), button: null };
}

/**
 * Outermost first.
 * @param {StackRow} row
 */
function flamePath(row) {
  const frames = framesFromSite(row.stack_id).reverse();
  const site = { function: row.function ?? OTHER_FUNCTIONS, role: row.stack_id === 0 ? '' : 'program' };
  if (frames.length > 0) return frames;
  return row.stack_id === 0 ? [site] : [{ function: '(callers not in this page)', role: '' }, site];
}

/**
 * @param {StackRow[]} rows
 * @param {Weight} weight
 */
function flameTree(rows, weight) {
  const root = newBox('all', true, null);
  for (const row of rows.filter((each) => each[weight])) {
    let box = root;
    root.bytes += row[weight] ?? 0;
    for (const frame of flamePath(row)) {
      const child = box.children.get(frame.function) ?? newBox(frame.function, frame.role !== 'program', box);
      box.children.set(frame.function, child);
      child.bytes += row[weight] ?? 0;
      box = child;
    }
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

/** @param {Box} box */
function describeBox(box) {
  fill(
    byId('flame-details'),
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
  const text = `${box.name} (${formatSize(box.bytes)})`;
  const button = actionButton(box.library ? 'library' : '', width > 0.02 ? text : '', () => {
    drawFlame(box);
    box.button?.focus({ preventScroll: true });
  });
  box.button = button;
  button.classList.toggle('chosen', box.name === state.site?.function);
  button.title = text;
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
}

function showFlame() {
  const weight = /** @type {Weight} */ (selectById('flame-weight').value);
  const rows = RUN_WEIGHTS.includes(weight) ? state.view.run.sites : state.view.snapshot.usage;
  const root = flameTree(rows, weight);
  fill(byId('flame-merged'), mergedStacksNote(rows));
  if (root.bytes > 0) {
    drawFlame(root);
  } else {
    fill(byId('flame-graph'), el('p', 'hint', 'No stack is known to have any of these bytes.'));
    fill(byId('flame-details'));
  }
}

export function setUpFlame() {
  fill(byId('flame-weight'), ...Object.entries(FLAME_WEIGHTS).map(([weight, text]) => new Option(text, weight)));
  byId('flame-weight').addEventListener('change', showFlame);
  onChange(['process'], () => {
    selectById('flame-weight').value = leadingWeight();
  });
  onChange(['snapshot', 'site'], showFlame);
}
