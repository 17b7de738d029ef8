// Draws the map. Each column of pixels is a small stacked bar of what its addresses hold.
import { lastAtMost } from './coverage.js';
import { themeColour } from './dom.js';
import { MAP_ROWS, ROW_HEIGHT, ROW_PITCH } from './map_layout.js';
import { MEMORY_KINDS } from './space.js';

/**
 * @import {MapLayout} from './map_layout.js'
 * @import {Footprint, Mix, Range, Space} from './space.js'
 * @typedef {{space: Space, layout: MapLayout, lit: Footprint?}} Scene
 */

export const BLOCK_LEVEL_BYTES = 256 << 10;
const NARROWEST_MAPPING = 2;
const LEAST_HEIGHT = 2;

/** @param {Scene} scene */
export function showsBlocks({ space, layout }) {
  return space.view.blocks !== null && layout.bytesPerColumn * layout.length <= BLOCK_LEVEL_BYTES;
}

/**
 * The height of each kind in a column. Whatever is in RAM stays visible, and so does the least
 * trace of a live block under a tall band of what it pins.
 * @param {Mix} mix
 */
function columnHeights(mix) {
  const total = MEMORY_KINDS.reduce((sum, kind) => sum + mix[kind], 0);
  const inRam = mix.live + mix.pinned + mix.releasable + mix.resident;
  const ramHeight = inRam > total / 1e4 ? Math.max((ROW_HEIGHT * inRam) / total, LEAST_HEIGHT) : 0;
  const least = mix.live > total / 1e4 && ramHeight > 4 * LEAST_HEIGHT ? LEAST_HEIGHT : 0;
  let [bytes, height] = [0, 0];
  return MEMORY_KINDS.map((kind) => {
    bytes += mix[kind];
    const exact = bytes <= inRam ? (ramHeight * bytes) / inRam || 0 : (ROW_HEIGHT * bytes) / total;
    const own = Math.max(Math.round(exact), least, height) - height;
    height += own;
    return own;
  });
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Scene} scene
 */
function paintColumns(pen, scene) {
  const { space, layout, lit } = scene;
  const colours = MEMORY_KINDS.map(themeColour);
  const ink = themeColour('ink');
  const byBlock = showsBlocks(scene);
  for (let position = 0; position < layout.length; position++) {
    const [start, end] = [layout.addressAt(position), layout.addressAt(position + 1)];
    const [{ left, top }] = layout.boxes(position, position);
    const mapped = lit !== null && lit.regions.between(start, end) > 0;
    const pinned = lit !== null && lit.pages.between(start, end) > 0;
    const exact = space.view.blocks?.stride === 1 || (byBlock && space.knowsBlocksAt(start));
    const holds =
      lit !== null &&
      (exact
        ? lit.blocks.between(start, end)
        : Math.min(lit.around.between(start, end), space.layers.live.between(start, end))) > 0;
    let bottom = top + ROW_HEIGHT;
    pen.globalAlpha = lit === null || mapped || pinned || holds ? 1 : 0.22;
    columnHeights(byBlock ? space.mixFromBlocks(start, end) : space.mix(start, end)).forEach((height, i) => {
      if (!(height > 0)) return;
      bottom -= height;
      pen.fillStyle = colours[i];
      pen.fillRect(left, bottom, 1, height);
    });
    if (mapped || holds || (pinned && !byBlock)) {
      pen.fillStyle = ink;
      pen.fillRect(left - 1, top + ROW_HEIGHT + 1, 3, 3);
    }
  }
  pen.globalAlpha = 1;
}

/**
 * Runs of adjacent mappings that are too narrow to show, although they split the free space.
 * @param {Scene} scene
 */
export function narrowIslands({ space, layout }) {
  /** @type {Range[]} */
  const islands = [];
  for (const { start, end, region } of space.spansIn(layout.range)) {
    const last = islands.at(-1);
    if (region && last?.end === start) last.end = end;
    else if (region) islands.push({ start, end });
  }
  const gapAt = (/** @type {number} */ address) => space.spanAt(address).end - space.spanAt(address).start;
  return islands.filter(
    ({ start, end }) =>
      Math.min(gapAt(start - 1), gapAt(end)) > 4 * (end - start) &&
      start >= layout.range.start &&
      end <= layout.range.end &&
      layout.positionOf(end) - layout.positionOf(start) < NARROWEST_MAPPING,
  );
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Scene} scene
 */
function paintNarrowIslands(pen, scene) {
  const { layout, lit } = scene;
  for (const island of narrowIslands(scene)) {
    const [{ left, top, height }] = layout.boxesOf(island);
    pen.fillStyle = themeColour(lit === null || lit.regions.between(island.start, island.end) > 0 ? 'ink' : 'rule');
    pen.fillRect(Math.floor(left), top, NARROWEST_MAPPING, height);
  }
}

/**
 * Hatches the folded ranges.
 * @param {CanvasRenderingContext2D} pen
 * @param {MapLayout} layout
 */
function paintFolds(pen, layout) {
  pen.save();
  pen.beginPath();
  for (const box of layout.folds.flatMap((fold) => layout.boxesOf(fold))) {
    pen.rect(box.left, box.top, box.width, box.height);
  }
  pen.clip();
  pen.beginPath();
  const height = MAP_ROWS * ROW_PITCH;
  for (let x = 0; x < layout.gutter + layout.columns + height; x += 9) {
    pen.moveTo(x, 0);
    pen.lineTo(x - height, height);
  }
  pen.strokeStyle = `${themeColour('faint')}70`;
  pen.stroke();
  pen.restore();
}

/**
 * Parts neighbouring blocks, and ticks the start of each page.
 * @param {CanvasRenderingContext2D} pen
 * @param {Scene} scene
 */
function paintEdges(pen, { space, layout }) {
  const { starts, ends } = space.blockBytes;
  pen.fillStyle = themeColour('paper');
  for (let i = lastAtMost(starts, layout.range.start) + 1; starts[i] < layout.range.end; i++) {
    if (ends[i] - starts[i] < 5 * layout.bytesPerColumn) continue;
    const [{ left, top, height }] = layout.boxesOf({ start: starts[i], end: ends[i] });
    pen.fillRect(Math.floor(left), top, 1, height);
  }
  pen.fillStyle = themeColour('ink');
  for (let position = 0; position < layout.length; position++) {
    const page = space.pageAt(layout.addressAt(position + 1) - 1);
    const span = layout.positionOf(page.end) - layout.positionOf(page.start);
    if (page.start < layout.addressAt(position) - 1 || span < 8) continue;
    const [{ left, top, height }] = layout.boxes(position, position);
    pen.fillRect(left, top - 3, 1, height + 3);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {ReturnType<MapLayout['boxes']>} boxes
 * @param {string} colour
 * @param {number} thickness
 */
function outlineBoxes(pen, boxes, colour, thickness) {
  pen.strokeStyle = themeColour(colour);
  pen.lineWidth = thickness;
  for (const { left, top, width, height } of boxes) {
    pen.strokeRect(Math.round(left) + thickness / 2, top - thickness / 2, Math.round(width), height + thickness);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paintMap(canvas, scene) {
  const { space, layout } = scene;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const scale = Math.ceil(devicePixelRatio); // whole, or seams show between the columns
  const largest = space.largestFree();
  canvas.width = (layout.gutter + layout.columns + 2) * scale;
  canvas.height = MAP_ROWS * ROW_PITCH * scale;
  canvas.style.height = `${MAP_ROWS * ROW_PITCH}px`;
  pen.scale(scale, scale);

  paintColumns(pen, scene);
  paintFolds(pen, layout);
  outlineBoxes(pen, layout.boxes(0, layout.length), 'rule', 1);
  paintNarrowIslands(pen, scene);
  if (showsBlocks(scene)) paintEdges(pen, scene);
  if (largest) outlineBoxes(pen, layout.boxesOf(largest, 3), 'bad', 2);
}
