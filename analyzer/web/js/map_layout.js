// Where each address of the map's visible range lies on the screen. The range is one long strip of
// pixel columns, wrapped into rows; a "position" counts columns from the strip's start.
import { lastAtMost } from './coverage.js';

/** @import {Range} from './space.js' */

export const MAP_ROWS = 12;
export const LABEL_HEIGHT = 18;
export const ROW_HEIGHT = 24;
export const ROW_PITCH = LABEL_HEIGHT + ROW_HEIGHT + 8;
const SMALLEST_FOLD_BYTES = 1 << 20;

/**
 * Keeps the smaller blanks at their true size for as long as they take under half the room of
 * everything else, and folds the rest.
 * @param {Range} range
 * @param {Range[]} blanks
 */
function chooseFolds(range, blanks) {
  const inside = blanks
    .map((blank) => ({ start: Math.max(blank.start, range.start), end: Math.min(blank.end, range.end) }))
    .filter((blank) => blank.end - blank.start >= SMALLEST_FOLD_BYTES);
  const sizes = inside.map((blank) => blank.end - blank.start).sort((a, b) => a - b);
  let room = (range.end - range.start - sizes.reduce((sum, size) => sum + size, 0)) / 2;
  if (room <= 0) return [];
  const smallestFolded = sizes.find((size) => (room -= size) < 0) ?? Infinity;
  return inside.filter((blank) => blank.end - blank.start >= smallestFolded);
}

export class MapLayout {
  /**
   * @param {Range} range
   * @param {Range[]} blanks those that may be folded, in order
   * @param {number} width of the whole map, in pixels
   */
  constructor(range, blanks, width) {
    this.range = range;
    this.gutter = width > 600 ? 104 : 0;
    this.columns = Math.max(width - this.gutter - 2, 1);
    this.length = this.columns * MAP_ROWS;
    this.folds = chooseFolds(range, blanks);

    const foldLength = Math.min(190, this.columns / 3, (0.3 * this.length) / this.folds.length);
    const trueBytes = this.folds.reduce((sum, fold) => sum - (fold.end - fold.start), range.end - range.start);
    /** At true scale. */
    this.bytesPerColumn = trueBytes / (this.length - foldLength * this.folds.length);

    // Between these corners, addresses and positions are proportional.
    this.addresses = [range.start];
    this.positions = [0];
    let [address, position] = [range.start, 0];
    for (const fold of this.folds) {
      position += (fold.start - address) / this.bytesPerColumn;
      this.addresses.push(fold.start, fold.end);
      this.positions.push(position, position + foldLength);
      [address, position] = [fold.end, position + foldLength];
    }
    this.addresses.push(range.end);
    this.positions.push(this.length);
  }

  /** @param {number} position */
  addressAt(position) {
    return interpolate(this.positions, this.addresses, position);
  }

  /** @param {number} address */
  positionOf(address) {
    return interpolate(this.addresses, this.positions, address);
  }

  /**
   * The position under a point of the map, or the nearest one.
   * @param {number} x
   * @param {number} y
   */
  positionAtPoint(x, y) {
    return (
      clamp(Math.floor(y / ROW_PITCH), 0, MAP_ROWS - 1) * this.columns +
      clamp(Math.floor(x - this.gutter), 0, this.columns - 1)
    );
  }

  /**
   * The rectangles between two positions, one for each row.
   * @param {number} from
   * @param {number} to
   * @param {number} least what lies in a single row is widened to this
   */
  boxes(from, to, least = 0) {
    const boxes = [];
    const first = Math.min(Math.floor(from / this.columns), MAP_ROWS - 1);
    for (let row = first; row === first || (row < MAP_ROWS && row * this.columns < to); row++) {
      const left = Math.max(from - row * this.columns, 0);
      const width = Math.min(to - row * this.columns, this.columns) - left;
      boxes.push({
        left: this.gutter + left,
        top: row * ROW_PITCH + LABEL_HEIGHT,
        width: Math.max(width, least),
        height: ROW_HEIGHT,
      });
    }
    return boxes;
  }

  /**
   * The same for addresses; none if they are out of sight.
   * @param {Range} range
   * @param {number} least
   */
  boxesOf({ start, end }, least = 0) {
    if (end <= this.range.start || start >= this.range.end) return [];
    return this.boxes(this.positionOf(start), this.positionOf(end), least);
  }
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/**
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} value
 */
function interpolate(from, to, value) {
  const i = lastAtMost(from, value);
  if (i < 0) return to[0];
  if (i === from.length - 1) return to[i];
  return to[i] + ((value - from[i]) / (from[i + 1] - from[i])) * (to[i + 1] - to[i]);
}
