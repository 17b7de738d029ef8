// The words on and around the map: names of places, addresses, the legend and what was merged.
import { byId, el, fill, labelWidth, placed, swatch } from './dom.js';
import { baseName, formatAddress, formatRoundSize, formatSize } from './format.js';
import { LABEL_HEIGHT } from './map_layout.js';
import { narrowIslands, showsBlocks } from './map_paint.js';
import { functionOf } from './stacks.js';

/**
 * @import {Region} from './data.js'
 * @import {Scene} from './map_paint.js'
 * @import {Mix, Range} from './space.js'
 */

const MAP_LEGEND = {
  'In RAM': {
    live: 'Live blocks',
    pinned: 'Free, but pinned by a live block',
    releasable: 'Free and releasable',
    resident: 'Code, stacks and other data',
  },
  'Not in RAM': { committed: 'Committed, or a file', reserved: 'Reserved (no access)', free: 'Free address space' },
  Also: { tracer: "fragtrace's own" },
};
const LABEL_MARGIN = 16;
const LARGEST_LABEL_PIXELS = 212;

/** @param {Region?} region */
export function regionName(region) {
  if (region === null) return 'Free';
  if (region.merged > 1) return 'Small mappings';
  if (region.type === 'tracer') return "fragtrace's own";
  if (['image', 'file', 'shared', 'kernel'].includes(region.type) && region.path) return baseName(region.path);
  if (region.type === 'heap') return region.state === 'reserved' ? 'Reserved for heap' : 'Heap';
  if (region.type === 'stack') return 'Thread stack';
  const mapper = functionOf(region.stack_id);
  return `${region.state === 'reserved' ? 'Reserved' : 'Mapped'}${mapper ? ` by ${mapper}` : ''}`;
}

/**
 * Neighbours of one name, such as the parts of a library, make one place.
 * @param {Scene} scene
 */
export function placesIn({ space, layout }) {
  /** @type {(Range & {name: string, empty: boolean})[]} */
  const places = [];
  for (const { start, end, region } of space.spansIn(layout.range)) {
    const name = regionName(region);
    const last = places.at(-1);
    if (last?.name === name) last.end = end;
    else places.push({ start, end, name, empty: region === null || region.state === 'reserved' });
  }
  return places;
}

/** @param {Scene} scene */
function largestFreeBox({ space, layout }) {
  const largest = space.largestFree();
  const [box] = largest ? layout.boxesOf(largest) : [];
  if (!box) return null;
  const left = Math.min(box.left, layout.gutter + layout.columns - LARGEST_LABEL_PIXELS);
  return { left, top: box.top - LABEL_HEIGHT, width: LARGEST_LABEL_PIXELS };
}

/**
 * Names a place above each of its rows that has room, and gives its size once.
 * @param {ReturnType<typeof placesIn>[number]} place
 * @param {{left: number, top: number, width: number}[]} boxes
 */
function labelsOfPlace({ name, start, end, empty }, boxes) {
  const whole = `${name}, ${formatSize(end - start)}`;
  const fits = (/** @type {{width: number}} */ box, /** @type {string} */ text) =>
    box.width > 3 * LABEL_MARGIN && box.width >= labelWidth(text) + LABEL_MARGIN;
  const sized = boxes.findIndex((box) => fits(box, whole));
  return boxes.map((box, i) => {
    const text = i === sized ? whole : name;
    if (i !== sized && !fits(box, name.slice(0, 12))) return null;
    const label = el('span', i > 0 ? 'continued' : empty ? 'place empty' : 'place', i > 0 ? `… ${text}` : text);
    label.title = whole;
    return placed(label, box);
  });
}

/**
 * @param {Scene} scene
 * @param {ReturnType<typeof largestFreeBox>} taken
 */
function placeLabels(scene, taken) {
  const largest = scene.space.largestFree();
  const keptClear = (/** @type {{left: number, top: number, width: number}} */ box) => {
    if (box.top !== taken?.top) return box;
    const right = box.left + box.width;
    if (box.left < taken.left) return { ...box, width: Math.min(right, taken.left) - box.left };
    const left = Math.max(box.left, taken.left + taken.width);
    return { ...box, left, width: right - left };
  };
  return placesIn(scene)
    .filter((place) => place.start !== largest?.start)
    .flatMap((place) => labelsOfPlace(place, scene.layout.boxesOf(place).map(labelBoxAbove).map(keptClear)));
}

/** @param {{left: number, top: number, width: number}} box */
function labelBoxAbove({ left, top, width }) {
  return { left, top: top - LABEL_HEIGHT, width };
}

/** @param {Scene} scene */
function addressLabels(scene) {
  const { space, layout } = scene;
  return layout.gutter === 0
    ? []
    : layout.boxes(0, layout.length).map(({ top }, row) => {
        const address = layout.addressAt(row * layout.columns) + 0.5;
        const text = formatAddress(showsBlocks(scene) ? address : space.pageAt(address).start);
        return placed(el('span', 'address code', text), { left: 0, top });
      });
}

/** @param {Scene} scene */
function showMapLegend(scene) {
  const { space, layout } = scene;
  const mix = space.mix(layout.range.start, layout.range.end);
  const [inRam, notInRam, also] = Object.entries(MAP_LEGEND).map(([title, kinds]) =>
    el(
      'div',
      '',
      el('strong', '', title),
      ...Object.entries(kinds).map(([kind, name]) =>
        el('span', mix[/** @type {keyof Mix} */ (kind)] >= 1 ? '' : 'zero', swatch(`var(--${kind})`), name),
      ),
    ),
  );
  if (layout.folds.length > 0)
    also.append(el('span', '', el('span', 'swatch folded'), 'Folded: far larger than drawn'));
  if (narrowIslands(scene).length > 0)
    also.append(el('span', '', el('span', 'swatch tick'), 'A small mapping, drawn wider'));
  fill(byId('map-legend'), inRam, notInRam, also);
}

/** @param {Scene} scene */
function mergedDetail({ space: { view } }) {
  const { pages, blocks, process, snapshot, totals } = view;
  const remedy = 'fragtrace html --at WHEN gives a snapshot first call on the room.';
  const notes = [];
  if (snapshot.regions.some((region) => region.merged > 1)) {
    notes.push('The smallest neighbouring mappings are merged, with the gaps between them.');
  }
  if (process.sample_rate > 1) {
    notes.push('A sample does not show single pages, so each heap is coloured evenly, by its estimated shares.');
  } else if (pages === null) {
    notes.push(`The page had no room for this snapshot's pages, so each mapping is coloured evenly; ${remedy}`);
  } else if (pages.cell_bytes > process.page_bytes) {
    notes.push(`Pages are merged into cells of ${formatRoundSize(pages.cell_bytes)}.`);
  }
  if (blocks === null && pages !== null && totals.live_blocks) {
    notes.push(`The page had no room for this snapshot's single blocks; ${remedy}`);
  } else if (blocks !== null && blocks.stride > 1) {
    notes.push(
      `Single blocks are kept for ${formatRoundSize(blocks.window_bytes)} in every ` +
        `${formatRoundSize(blocks.window_bytes * blocks.stride)}, and merged into pages elsewhere; ` +
        'the Blocks button goes to the nearest. Totals are exact.',
    );
  }
  return notes.join(' ');
}

/** @param {Scene} scene */
export function labelMap(scene) {
  const { space, layout } = scene;
  const { start, end } = layout.range;
  const taken = largestFreeBox(scene);
  const largest = `Largest free region, ${formatSize(space.view.totals.largest_free_bytes ?? 0)}`;
  const whole = start === space.whole.start && end === space.whole.end;
  fill(
    byId('map-labels'),
    ...addressLabels(scene),
    ...placeLabels(scene, taken),
    taken && placed(el('span', 'largest', largest), taken),
  );
  fill(
    byId('map-range'),
    whole
      ? `The whole address space, ${formatSize(end - start)}.`
      : `${formatSize(end - start)} from ${formatAddress(start)}.`,
    ` A row is ${formatSize(layout.bytesPerColumn * layout.columns)}`,
    layout.folds.length > 0 ? ', folds aside.' : '; everything is to scale.',
    showsBlocks(scene) && ' A thin line starts each page.',
  );
  fill(byId('map-merged'), mergedDetail(scene));
  showMapLegend(scene);
}
