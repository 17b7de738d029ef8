// What the map shows now: its range, its cursor, and the ways to change them.
import { lastAtMost } from './coverage.js';
import { byId, el, fill, inputById, placed, setUsable } from './dom.js';
import { addressMeant, describeAddress } from './map_details.js';
import { labelMap, placesIn } from './map_labels.js';
import { clamp, MapLayout } from './map_layout.js';
import { paintMap, showsBlocks } from './map_paint.js';

/**
 * @import {Coverage} from './coverage.js'
 * @import {Footprint, Range, Space} from './space.js'
 */

const ZOOM_FACTOR = 8;
const CLOSEST_PAGES = 3;
const BLOCK_VIEW_BYTES = 48 << 10;

export class MapView {
  /**
   * @param {Space} space
   * @param {() => void} afterRender
   */
  constructor(space, afterRender) {
    this.afterRender = afterRender;
    this.space = space;
    /** @type {Footprint?} */
    this.lit = null;
    /** @type {Range[]} the ranges zoomed into, the current one last; none for the whole space */
    this.trail = [];
    /** @type {number?} the address last clicked or reached by keyboard */
    this.cursor = null;
    this.layout = this.newLayout();
  }

  newLayout() {
    return new MapLayout(
      this.trail.at(-1) ?? this.space.whole,
      inputById('fold').checked ? this.space.blanks : [],
      byId('map-view').clientWidth,
    );
  }

  render() {
    this.layout = this.newLayout();
    paintMap(/** @type {HTMLCanvasElement} */ (byId('map-canvas')), this);
    labelMap(this);
    this.showCursor();
    setUsable('zoom-in', this.canZoomIn());
    setUsable('zoom-out', this.trail.length > 0);
    setUsable('zoom-all', this.trail.length > 0);
    setUsable('zoom-blocks', this.space.blockBytes.starts.length > 0);
    this.afterRender();
  }

  /** @param {number?} address null goes back to the cursor */
  describe(address) {
    fill(byId('map-details'), ...describeAddress(this, address ?? this.focusAddress()));
  }

  /**
   * @param {string} className
   * @param {ReturnType<MapLayout['boxes']>} boxes
   */
  mark(className, boxes) {
    fill(byId('map-marks'), ...boxes.map((box) => placed(el('span', className), box)));
  }

  showCursor() {
    const start = this.focusAddress();
    const boxes = this.layout.boxesOf({ start, end: start + 1 });
    this.mark(
      'cursor',
      boxes.slice(0, 1).map((box) => ({ ...box, width: 2, top: box.top - 3, height: box.height + 6 })),
    );
    this.describe(null);
  }

  /** The cursor if it is in sight, or else the middle of what is most worth a look. */
  focusAddress() {
    const { range, length } = this.layout;
    if (this.cursor !== null && this.cursor >= range.start && this.cursor < range.end) return this.cursor;
    const { live, pinned, releasable, resident } = this.space.layers;
    const amount = (/** @type {Coverage} */ layer) => layer.between(range.start, range.end);
    const largestFirst = [live, pinned, releasable, resident].sort((a, b) => amount(b) - amount(a));
    const layer = [this.lit?.pages, this.lit?.regions, ...largestFirst].find((each) => each && amount(each) > 0);
    return layer ? layer.middle(range.start, range.end) : this.layout.addressAt(length / 2);
  }

  canZoomIn() {
    const { start, end } = this.layout.range;
    return end - start > CLOSEST_PAGES * this.space.view.process.page_bytes;
  }

  /**
   * Whole pages, at least a few, inside the address space.
   * @param {Range} range
   */
  fitted({ start, end }) {
    const {
      whole,
      view: {
        process: { page_bytes: page },
      },
    } = this.space;
    const size = Math.min(Math.max(Math.ceil((end - start) / page), CLOSEST_PAGES) * page, whole.end - whole.start);
    const first = clamp(Math.round((start + end - size) / 2 / page) * page, whole.start, whole.end - size);
    return { start: first, end: first + size };
  }

  /** @param {Range} range */
  zoomTo(range) {
    this.trail.push(this.fitted(range));
    this.render();
  }

  /**
   * Goes to the place at this address if it is a modest part of the view, and else closer to the
   * address itself.
   * @param {number} address
   */
  zoomIn(address = this.focusAddress()) {
    const { layout } = this;
    const length = layout.length / ZOOM_FACTOR;
    const place = placesIn(this).find(({ start, end }) => address >= start && address < end);
    const shown = place ? layout.positionOf(place.end) - layout.positionOf(place.start) : Infinity;
    const from = clamp(layout.positionOf(address) - length / 2, 0, layout.length - length);
    this.cursor = address;
    if (!this.canZoomIn()) this.showCursor();
    else if (place && place.name !== 'Free' && shown < layout.length / 2) this.zoomTo(place);
    else this.zoomTo({ start: layout.addressAt(from), end: layout.addressAt(from + length) });
  }

  /** Goes to the block nearest the cursor: one of the chosen site's, if it has any. */
  zoomToBlocks() {
    const { starts } = this.lit?.blocks.starts.length ? this.lit.blocks : this.space.blockBytes;
    if (starts.length === 0) return;
    const from = this.focusAddress();
    const below = Math.max(lastAtMost(starts, from), 0);
    const nearest = starts[below + 1] - from < from - starts[below] ? starts[below + 1] : starts[below];
    const { start, end } = this.space.blockWindowFrom(nearest);
    this.cursor = Math.max(nearest, start);
    const first = clamp(this.space.pageAt(this.cursor - BLOCK_VIEW_BYTES / 2).start, start, end - BLOCK_VIEW_BYTES);
    this.zoomTo({ start: first, end: first + BLOCK_VIEW_BYTES });
  }

  zoomOut() {
    this.trail.pop();
    this.render();
  }

  showAll() {
    this.trail = [];
    this.render();
  }

  /** @param {number} views how far, in lengths of the current range */
  scroll(views) {
    if (this.trail.length === 0) return;
    const { start, end } = this.layout.range;
    const step = views * (end - start);
    this.trail[this.trail.length - 1] = this.fitted({ start: start + step, end: end + step });
    this.render();
  }

  /**
   * Moves the cursor by some columns, stopping at each boundary between mappings, and at each
   * block where those are drawn, so that the keyboard reaches the smallest.
   * @param {number} columns
   * @param {boolean} stops
   */
  moveCursor(columns, stops) {
    const { layout, space } = this;
    const from = this.focusAddress();
    const span = space.spanAt(from);
    const position = clamp(layout.positionOf(from) + columns, 0, layout.length - 1);
    const starts = showsBlocks(this) ? space.blockBytes.starts : [];
    const lowest = Math.max(span.start - 1, starts[lastAtMost(starts, from - 1)] ?? 0);
    const highest = Math.min(span.end, starts[lastAtMost(starts, from) + 1] ?? Infinity);
    const to = stops ? clamp(layout.addressAt(position), lowest, highest) : addressMeant(this, position - 0.5);
    this.cursor = clamp(to, layout.range.start, layout.range.end - 1);
    this.showCursor();
    byId('map-marks').firstElementChild?.scrollIntoView({ block: 'nearest' });
  }
}
