// One snapshot's address space, as the map asks about it: what lies in any range of addresses.
import { Coverage, lastAtMost } from './coverage.js';

/**
 * @import {Region, View} from './data.js'
 * @typedef {{start: number, end: number}} Range
 * @typedef {Range & {region: Region?}} Span a region, or the free range between two
 */

/** From the bottom of a row to its top. Each is also a colour in colours.css. */
export const MEMORY_KINDS = /** @type {const} */ ([
  'live',
  'pinned',
  'releasable',
  'resident',
  'committed',
  'reserved',
  'tracer',
  'free',
]);

/** @typedef {Record<typeof MEMORY_KINDS[number], number>} Mix bytes of each kind */

/** @param {View} view */
function spansOf({ snapshot: { regions }, totals }) {
  /** @type {Span[]} */
  const spans = [];
  let end = Math.min(totals.space_start ?? Infinity, regions[0]?.address ?? 0);
  for (const region of regions) {
    if (region.address > end) spans.push({ start: end, end: region.address, region: null });
    end = region.address + region.size_bytes;
    spans.push({ start: region.address, end, region });
  }
  const top = totals.space_end ?? 0;
  if (top > end) spans.push({ start: end, end: top, region: null });
  return spans;
}

export class Space {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.spans = spansOf(view);
    this.spanStarts = this.spans.map((span) => span.start);
    /** @type {Range} */
    this.whole = { start: this.spans[0]?.start ?? 0, end: this.spans.at(-1)?.end ?? 0 };
    this.layers = {
      live: new Coverage(),
      pinned: new Coverage(),
      releasable: new Coverage(),
      resident: new Coverage(),
      reserved: new Coverage(),
      tracer: new Coverage(),
      mapped: new Coverage(),
    };
    /** @type {Range[]} ranges with nothing to see, which the map may fold */
    this.blanks = [];
    for (const span of this.spans) this.addSpan(span);

    this.blockBytes = new Coverage();
    view.blocks?.blocks.address.forEach((start, i) => this.blockBytes.add(start, this.blockEnd(i)));
  }

  /** @param {Span} span */
  addSpan({ start, end, region }) {
    const resident = region?.type === 'tracer' ? 0 : (region?.resident_bytes ?? 0);
    if (region) this.layers.mapped.add(start, end);
    if (region?.type === 'tracer') this.layers.tracer.add(start, end);
    else if (region?.state === 'reserved') this.layers.reserved.add(start, end, end - start - resident);

    if (region && resident > 0 && this.addCells(start, end, region)) return;
    if (region) this.addResident(start, end, resident, region.pinned_bytes, region.releasable_bytes ?? 0);
    if (resident < (end - start) / 16) this.blanks.push({ start, end });
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {number} resident
   * @param {number?} pinned null outside heaps
   * @param {number} releasable
   */
  addResident(start, end, resident, pinned, releasable) {
    if (pinned === null) {
      this.layers.resident.add(start, end, resident);
      return;
    }
    this.layers.live.add(start, end, resident - pinned - releasable);
    this.layers.pinned.add(start, end, pinned);
    this.layers.releasable.add(start, end, releasable);
  }

  /**
   * Adds a region page by page. False if its pages are not known.
   * @param {number} start
   * @param {number} end
   * @param {Region} region
   */
  addCells(start, end, region) {
    const cells = this.view.pages?.cells;
    if (!cells) return false;
    let done = start;
    for (let i = Math.max(lastAtMost(cells.address, start), 0); cells.address[i] < end; i++) {
      const from = Math.max(cells.address[i], start);
      const to = Math.min(cells.address[i] + cells.size_bytes[i], end);
      if (to <= from) continue;
      const share = (to - from) / cells.size_bytes[i];
      const pinned = region.pinned_bytes === null ? null : share * cells.pinned_bytes[i];
      this.addResident(from, to, share * cells.resident_bytes[i], pinned, share * cells.empty_bytes[i]);
      if (from > done) this.blanks.push({ start: done, end: from });
      done = to;
    }
    if (done > start && done < end) this.blanks.push({ start: done, end });
    return done > start;
  }

  /** @param {number} address */
  spanAt(address) {
    return this.spans[Math.max(lastAtMost(this.spanStarts, address), 0)];
  }

  /** @param {Range} range */
  spansIn({ start, end }) {
    return this.spans.slice(Math.max(lastAtMost(this.spanStarts, start), 0), lastAtMost(this.spanStarts, end - 1) + 1);
  }

  /**
   * @param {number} start
   * @param {number} end
   * @returns {Mix}
   */
  mix(start, end) {
    const { layers } = this;
    const [live, pinned, releasable, resident, reserved, tracer, mapped] = [
      layers.live,
      layers.pinned,
      layers.releasable,
      layers.resident,
      layers.reserved,
      layers.tracer,
      layers.mapped,
    ].map((layer) => layer.between(start, end));
    const committed = Math.max(mapped - live - pinned - releasable - resident - reserved - tracer, 0);
    return { live, pinned, releasable, resident, committed, reserved, tracer, free: end - start - mapped };
  }

  /**
   * The same for a part of a page, from its blocks where the page has them.
   * @param {number} start
   * @param {number} end
   */
  mixFromBlocks(start, end) {
    const mix = this.mix(start, end);
    if (!this.knowsBlocksAt(start)) return mix;
    const page = this.pageAt(start);
    const inRam = mix.live + mix.pinned + mix.releasable;
    const live = (inRam * this.blockBytes.between(start, end)) / (end - start);
    const pinned = this.blockBytes.between(page.start, page.end) > 0 ? inRam - live : 0;
    return { ...mix, live, pinned, releasable: inRam - live - pinned };
  }

  /**
   * @param {number} address
   * @param {number} bytes
   * @returns {Range}
   */
  pageAt(address, bytes = this.view.process.page_bytes) {
    const start = Math.floor(address / bytes) * bytes;
    return { start, end: start + bytes };
  }

  /** @param {number} address */
  knowsBlocksAt(address) {
    const { blocks } = this.view;
    return blocks !== null && Math.floor(address / blocks.window_bytes) % blocks.stride === 0;
  }

  /**
   * The first range at or above an address in which the page has every block.
   * @param {number} address
   */
  blockWindowFrom(address) {
    const { window_bytes: bytes = 1, stride = 1 } = this.view.blocks ?? {};
    return this.pageAt(Math.ceil(Math.floor(address / bytes) / stride) * stride * bytes, bytes);
  }

  /**
   * The end of a block's usable bytes.
   * @param {number} i its position among the snapshot's blocks
   */
  blockEnd(i) {
    const blocks = this.view.blocks?.blocks;
    return blocks ? blocks.address[i] + Math.max(blocks.size_bytes[i] + blocks.slack_bytes[i], 1) : 0;
  }

  /** @returns {Span | undefined} */
  largestFree() {
    const { largest_free_address: address, largest_free_bytes: bytes } = this.view.totals;
    const span = address !== null && bytes ? this.spanAt(address) : undefined;
    return span?.region === null ? span : undefined;
  }

  /**
   * The pages that some stacks pin, the regions that they mapped, and their blocks. Where the page
   * has only a sample of blocks, `around` has the stretches that the sampled ones stand for.
   * @param {(stackId: number?) => boolean} isChosen
   */
  footprint(isChosen) {
    const { pages, blocks } = this.view;
    const found = { pages: new Coverage(), regions: new Coverage(), blocks: new Coverage(), around: new Coverage() };
    pages?.pins.address.forEach((start, i) => {
      if (isChosen(pages.pins.stack_id[i]) && found.pages.starts.at(-1) !== start) {
        found.pages.add(start, start + pages.cell_bytes);
      }
    });
    // An allocator maps a heap on behalf of everyone, not of the call that happened to need it.
    for (const { start, end, region } of this.spans) {
      if (region && !['heap', 'tracer'].includes(region.type) && isChosen(region.stack_id))
        found.regions.add(start, end);
    }
    blocks?.blocks.address.forEach((start, i) => {
      if (!isChosen(blocks.blocks.stack_id[i])) return;
      found.blocks.add(start, this.blockEnd(i));
      const stretch = blocks.stride > 1 ? this.pageAt(start, blocks.stride * blocks.window_bytes) : { start, end: 0 };
      const [from, to] = [
        Math.max(stretch.start, found.around.ends.at(-1) ?? 0),
        Math.max(stretch.end, this.blockEnd(i)),
      ];
      if (to > from) found.around.add(from, to);
    });
    return found;
  }
}

/** @typedef {ReturnType<Space['footprint']>} Footprint */
