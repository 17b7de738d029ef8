// Connects the map to the reader's choices, pointer and keyboard.
import { keepInAddress, rangesIn } from './address.js';
import { byId, el, figure, fill, inputById, onWidthChange, selectById } from './dom.js';
import { counted, formatAddress, formatSize } from './format.js';
import { addressMeant } from './map_details.js';
import { MapView } from './map_view.js';
import { chosenRows, notableFunctions, sumOf, weightsByFunction } from './site_rows.js';
import { Space } from './space.js';
import { chosenStackTest, isOnMap, siteButton } from './stacks.js';
import { onChange, state } from './state.js';

/** @import {Footprint} from './space.js' */

const KEY_STEP_COLUMNS = 8;

/** @type {MapView} */
let mapView;
let readerChoseFolding = false;

/** Heaps and the largest free region, as places to go to. */
function mapPlaces() {
  const largest = mapView.space.largestFree();
  const heaps = state.view.snapshot.heaps.map((heap) => ({
    text:
      `Heap at ${formatAddress(heap.address)}: ${formatSize(heap.resident_bytes)} in RAM` +
      (heap.pinned_bytes ? `, ${formatSize(heap.pinned_bytes)} pinned` : ''),
    start: heap.address,
    end: heap.address + heap.size_bytes,
  }));
  if (!largest) return heaps;
  const margin = (largest.end - largest.start) / 4;
  return [...heaps, { text: 'Largest free region', start: largest.start - margin, end: largest.end + margin }];
}

/** The sites that the verdict blames, and then those that pin most. */
function sitesToOffer() {
  const { findings, usage } = state.view.snapshot;
  const pinners = weightsByFunction(usage)
    .map((row) => ({ function: row.function, bytes: row.pinned_bytes ?? 0 }))
    .sort((a, b) => b.bytes - a.bytes);
  return [...new Set([findings[0].sites, pinners].flatMap(notableFunctions))].filter(isOnMap).slice(0, 4);
}

/** A mapping made by the site that the verdict blames, if the verdict is about mappings. */
function blamedAddress() {
  const {
    findings: [verdict],
    regions,
  } = state.view.snapshot;
  const blamed = verdict.sites[0]?.stack_id;
  return regions.find((region) => region.stack_id === blamed)?.address ?? null;
}

/** @param {Footprint} lit */
function whereLit(lit) {
  const layers = [lit.pages, lit.regions, lit.around];
  const { start, end } = mapView.trail.at(-1) ?? mapView.space.whole;
  const why = state.view.process.sample_rate > 1 ? 'a sample does not' : 'this page has no room to';
  if (layers.every((layer) => layer.starts.length === 0)) return `, but ${why} say where.`;
  if (layers.every((layer) => layer.between(start, end) === 0)) return ', all outside this view: see the whole space.';
  const sampled = lit.around.starts.length > 0 && state.view.blocks?.stride !== 1;
  return `: lit and underlined below${sampled ? ', going by a sample of its blocks' : ''}.`;
}

function describeLight() {
  const { lit } = mapView;
  if (lit === null) return [];
  const rows = chosenRows(state.view.snapshot.usage);
  const [pinned, live] = [sumOf(rows, 'pinned_bytes'), sumOf(rows, 'live_bytes')];
  const mappings = lit.regions.starts.length;
  const parts = [
    live > 0 && [' holds ', figure(live), ...(state.view.totals.knows_pinned ? [' and pins ', figure(pinned)] : [])],
    mappings > 0 && [live > 0 ? '; it made ' : ' made ', counted(mappings, 'mapping')],
  ].flatMap((part) => part || []);
  return [
    el('code', '', state.site?.function),
    ...(parts.length > 0 ? [...parts, whereLit(lit)] : [' has nothing in memory at this snapshot.']),
  ];
}

function lightChosenSite() {
  mapView.lit = state.site && mapView.space.footprint(chosenStackTest());
  mapView.render();
}

/** Where the free space is in small pieces, its true proportions are the finding. */
function foldsByDefault() {
  const { totals } = state.view;
  return 8 * (totals.largest_free_bytes ?? 0) >= (totals.free_bytes ?? 0);
}

/** Keeps the zoom from one snapshot of a process to the next, so that they can be compared. */
function showSpace() {
  const { process, snapshot } = state.view;
  const previous = mapView?.space.view.process === process ? mapView : null;
  const offered = sitesToOffer();
  byId('map').hidden = snapshot.regions.length === 0;
  if (!readerChoseFolding) inputById('fold').checked = foldsByDefault();
  mapView = new MapView(new Space(state.view), () => fill(byId('map-light'), ...describeLight()));
  mapView.trail = previous?.trail ?? [];
  mapView.cursor = previous?.trail.length ? previous.cursor : blamedAddress();
  fill(byId('map-places'), new Option('Go to…'), ...mapPlaces().map((place) => new Option(place.text)));
  fill(byId('map-sites'), offered.length > 0 && 'Light up a call site:', ...offered.map((name) => siteButton(name)));
}

function followPointer() {
  const canvas = byId('map-canvas');
  const positionOf = (/** @type {PointerEvent} */ event) =>
    mapView.layout.positionAtPoint(event.offsetX, event.offsetY);
  /** @type {number?} */
  let pressed = null;
  const dragged = (/** @type {PointerEvent} */ event) => {
    const here = positionOf(event);
    return pressed === null || Math.abs(here - pressed) < 5
      ? null
      : [Math.min(here, pressed), Math.max(here, pressed) + 1];
  };

  canvas.addEventListener('pointerdown', (event) => {
    if (event.button !== 0) return;
    pressed = positionOf(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', (event) => {
    const drag = dragged(event);
    if (drag) mapView.mark('dragged', mapView.layout.boxes(drag[0], drag[1]));
    else mapView.describe(addressMeant(mapView, positionOf(event)));
  });
  canvas.addEventListener('pointerup', (event) => {
    const drag = dragged(event);
    const { layout } = mapView;
    if (drag) mapView.zoomTo({ start: layout.addressAt(drag[0]), end: layout.addressAt(drag[1]) });
    else if (pressed !== null) mapView.zoomIn(addressMeant(mapView, pressed));
    pressed = null;
  });
  canvas.addEventListener('pointercancel', () => {
    pressed = null;
  });
  canvas.addEventListener('pointerleave', () => mapView.showCursor());
}

function followKeys() {
  /** @type {Record<string, (step: number) => void>} */
  const actions = {
    ArrowLeft: (step) => mapView.moveCursor(-step, true),
    ArrowRight: (step) => mapView.moveCursor(step, true),
    ArrowUp: () => mapView.moveCursor(-mapView.layout.columns, false),
    ArrowDown: () => mapView.moveCursor(mapView.layout.columns, false),
    PageUp: () => mapView.scroll(-0.5),
    PageDown: () => mapView.scroll(0.5),
    Home: () => mapView.showAll(),
    Enter: () => mapView.zoomIn(),
    '+': () => mapView.zoomIn(),
    '=': () => mapView.zoomIn(),
    '-': () => mapView.zoomOut(),
    Backspace: () => mapView.zoomOut(),
  };
  byId('map-view').addEventListener('keydown', (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event.shiftKey ? 1 : KEY_STEP_COLUMNS);
  });
}

function followControls() {
  byId('zoom-in').addEventListener('click', () => mapView.zoomIn());
  byId('zoom-out').addEventListener('click', () => mapView.zoomOut());
  byId('zoom-blocks').addEventListener('click', () => mapView.zoomToBlocks());
  byId('zoom-all').addEventListener('click', () => mapView.showAll());
  byId('fold').addEventListener('change', () => {
    readerChoseFolding = true;
    mapView.render();
  });
  byId('map-places').addEventListener('change', () => {
    const place = mapPlaces()[selectById('map-places').selectedIndex - 1];
    mapView.trail = [];
    if (place) mapView.zoomTo(place);
    else mapView.showAll();
  });
  byId('map-places').addEventListener('blur', () => {
    selectById('map-places').selectedIndex = 0;
  });
}

function keepMapInAddress() {
  keepInAddress(
    'fold',
    () => (readerChoseFolding ? String(Number(inputById('fold').checked)) : ''),
    (value) => {
      readerChoseFolding = value !== '';
      inputById('fold').checked = readerChoseFolding ? value === '1' : foldsByDefault();
    },
  );
  keepInAddress(
    'map',
    () => mapView.trail.map(({ start, end }) => `${start}-${end}`).join(),
    (ranges) => {
      mapView.trail = rangesIn(ranges).map((range) => mapView.fitted(range));
    },
  );
  keepInAddress(
    'cursor',
    () => String(mapView.cursor ?? ''),
    (address) => {
      mapView.cursor = address === '' || !Number.isFinite(Number(address)) ? mapView.cursor : Number(address);
      if (!byId('map').hidden) mapView.render();
    },
  );
}

export function setUpMap() {
  onChange(['snapshot'], showSpace);
  onChange(['site'], () => {
    if (state.site && mapView.trail.length === 0) mapView.cursor = null; // it then goes to that site
  });
  onChange(['snapshot', 'site', 'theme'], () => byId('map').hidden || lightChosenSite());
  onWidthChange(byId('map-view'), () => mapView && !byId('map').hidden && mapView.render());
  keepMapInAddress();
  followPointer();
  followKeys();
  followControls();
}
