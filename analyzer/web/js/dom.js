// Builds elements. Strings always become text nodes, so users' text can never become markup.
import { formatCount, formatSize } from './format.js';

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 */
export function el(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children; those that are not there are skipped.
 * @param {HTMLElement} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * A sentence of the report, in which backticks enclose code.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 === 1 ? el('code', '', part) : part));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function selectById(id) {
  return /** @type {HTMLSelectElement} */ (byId(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} act
 */
export function actionButton(className, text, act) {
  const button = el('button', className, text);
  button.addEventListener('click', act);
  return button;
}

/**
 * Unlike `disabled`, this leaves the keyboard's focus where it is.
 * @param {string} id
 * @param {boolean} usable
 */
export function setUsable(id, usable) {
  byId(id).setAttribute('aria-disabled', String(!usable));
}

/**
 * Places an absolutely positioned element, in pixels.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {{left: number, top: number, width?: number, height?: number}} box
 */
export function placed(element, box) {
  for (const [side, pixels] of Object.entries(box)) element.style.setProperty(side, `${pixels}px`);
  return element;
}

/**
 * A rounded figure that keeps its exact value, as a tooltip and in `value`.
 * @param {number | null} value null if unknown
 * @param {{count?: boolean, change?: boolean}} form a size unless `count`; `change` adds a "+"
 */
export function figure(value, { count = false, change = false } = {}) {
  if (value === null) return el('span', 'zero', '?');
  const text = count ? formatCount(value) : formatSize(value);
  const element = el('data', value === 0 ? 'zero' : '', change && value > 0 ? `+${text}` : text);
  element.value = String(value);
  if (!count) element.title = `${formatCount(value)} bytes`;
  return element;
}

/** @param {string} background */
export function swatch(background) {
  const element = el('span', 'swatch');
  element.style.background = background;
  return element;
}

/**
 * A horizontal bar between two fractions of its track.
 * @param {number} from
 * @param {number} to
 * @param {string} colour a name from colours.css
 */
export function trackBar(from, to, colour) {
  const bar = el('span');
  bar.style.left = `min(${100 * from}%, 100% - 2px)`;
  bar.style.width = `${100 * (to - from)}%`;
  bar.style.background = `var(--${colour})`;
  return el('span', 'track', bar);
}

/**
 * For canvases, which cannot use CSS variables.
 * @param {string} name a name from colours.css
 */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

const measuringPen = /** @type {CanvasRenderingContext2D} */ (el('canvas').getContext('2d'));

/**
 * The pixels that a chart's label takes.
 * @param {string} text
 */
export function labelWidth(text) {
  measuringPen.font = '12px system-ui, sans-serif';
  return measuringPen.measureText(text).width;
}

/**
 * Calls back when an element's width changes, but not when its height does.
 * @param {HTMLElement} element
 * @param {() => void} act
 */
export function onWidthChange(element, act) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (element.clientWidth !== width) requestAnimationFrame(act);
    width = element.clientWidth;
  }).observe(element);
}
