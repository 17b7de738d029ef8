// Describes what lies at one place of the map: its block, its page and its mapping.
import { lastAtMost } from './coverage.js';
import { el, figure } from './dom.js';
import { formatAddress, formatSize } from './format.js';
import { regionName } from './map_labels.js';
import { showsBlocks } from './map_paint.js';
import { functionOf, siteButton, stackList } from './stacks.js';

/**
 * @import {Child} from './dom.js'
 * @import {Scene} from './map_paint.js'
 * @import {Space, Span} from './space.js'
 */

const CALLERS_SHOWN = 5;
const POINTER_REACH = 3;

/**
 * The address that a reader means by a position: a mapping within reach wins over free space.
 * @param {Scene} scene
 * @param {number} position
 */
export function addressMeant({ space, layout }, position) {
  const address = layout.addressAt(position + 0.5);
  if (space.spanAt(address).region) return address;
  const reach = { start: layout.addressAt(position - POINTER_REACH), end: layout.addressAt(position + POINTER_REACH) };
  const near = space.spansIn(reach).find((span) => span.region);
  return near ? Math.max(near.start, reach.start) : address;
}

/**
 * @param {string} introduction
 * @param {number?} stackId
 * @returns {Child[]}
 */
function byWhom(introduction, stackId) {
  if (stackId === null) return [];
  const name = functionOf(stackId);
  return [el('p', '', introduction, name && siteButton(name)), stackList(stackId, CALLERS_SHOWN)];
}

/**
 * @param {Scene} scene
 * @param {number} address
 * @returns {Child[]}
 */
function describeBlock({ space, layout }, address) {
  const blocks = space.view.blocks?.blocks;
  if (!blocks || !space.knowsBlocksAt(address)) return [];
  const below = lastAtMost(blocks.address, address);
  const inside = below >= 0 && address < space.blockEnd(below);
  const i = inside ? below : lastAtMost(blocks.address, address + layout.bytesPerColumn);
  if (i >= 0 && address - layout.bytesPerColumn < space.blockEnd(i)) {
    return [
      el('h3', 'block', 'Block of ', figure(blocks.size_bytes[i])),
      el(
        'p',
        'hint',
        el('code', '', formatAddress(blocks.address[i])),
        `, ${formatSize(blocks.size_bytes[i] + blocks.slack_bytes[i])} usable`,
      ),
      ...byWhom('Allocated by ', blocks.stack_id[i]),
    ];
  }
  const span = space.spanAt(address);
  const start = Math.max(i >= 0 ? space.blockEnd(i) : 0, span.start);
  const end = Math.min(blocks.address[i + 1] ?? Infinity, span.end);
  const sampled =
    space.view.blocks?.stride !== 1 &&
    !(space.knowsBlocksAt(start) && space.knowsBlocksAt(end) && end - start < (space.view.blocks?.window_bytes ?? 0));
  return [el('h3', '', ...(sampled ? ['Between blocks'] : [figure(end - start), ' between blocks']))];
}

/**
 * The stack with the largest share of what is pinned in a cell.
 * @param {Space} space
 * @param {number} cellStart
 */
function leadingPinner({ view: { pages } }, cellStart) {
  if (!pages) return null;
  const { address, stack_id: stackIds, pinned_bytes: bytes } = pages.pins;
  let best = -1;
  for (let i = lastAtMost(address, cellStart); address[i] === cellStart; i--) {
    if (best < 0 || bytes[i] > bytes[best]) best = i;
  }
  return best < 0 ? null : stackIds[best];
}

/**
 * @param {Space} space
 * @param {number} address
 * @param {boolean} withStack
 * @returns {Child[]}
 */
function describePage(space, address, withStack) {
  const { pages, process } = space.view;
  if (!pages) return [];
  const cell = space.pageAt(address, pages.cell_bytes);
  const mix = space.mix(cell.start, cell.end);
  const parts = Object.entries({
    live: mix.live,
    pinned: mix.pinned,
    releasable: mix.releasable,
    'not in RAM': mix.committed,
  })
    .filter(([, bytes]) => bytes >= 1)
    .map(([name, bytes]) => `${formatSize(bytes)} ${name}`);
  return [
    el(
      'h3',
      '',
      pages.cell_bytes > process.page_bytes ? 'Pages at ' : 'Page at ',
      el('code', '', formatAddress(cell.start)),
    ),
    el('p', '', parts.join(', ')),
    ...(withStack ? byWhom('Pinned mostly by ', leadingPinner(space, cell.start)) : []),
  ];
}

/**
 * @param {Space} space
 * @param {Span} span
 * @returns {Child[]}
 */
function describeSpan(space, span) {
  const { start, end, region } = span;
  const heading = el('h3', 'region', `${regionName(region)}, `, figure(end - start));
  const where = el('p', 'hint', el('code', '', formatAddress(start)), region && ` ${region.permissions}`);
  if (region === null) {
    return [
      heading,
      where,
      span === space.largestFree() &&
        el(
          'p',
          '',
          'The largest free region: no mapping over ',
          figure(space.view.totals.largest_free_bytes),
          ' would find room anywhere.',
        ),
    ];
  }
  return [
    heading,
    where,
    region.merged > 1 && el('p', 'merged', `${region.merged} mappings are merged here; this describes the largest.`),
    region.path && el('p', 'code', region.path),
    el('p', '', figure(region.resident_bytes), ' in RAM'),
    ...byWhom(region.type === 'heap' ? 'Mapped by the allocator during a call from ' : 'Mapped by ', region.stack_id),
  ];
}

/**
 * @param {Scene} scene
 * @param {number} address
 * @returns {Child[]}
 */
export function describeAddress(scene, address) {
  const { space } = scene;
  const span = space.spanAt(address);
  if (span.region === null || span.region.pinned_bytes === null) return describeSpan(space, span);
  const block = showsBlocks(scene) ? describeBlock(scene, address) : [];
  return [...block, ...describePage(space, address, block.length <= 1), ...describeSpan(space, span)];
}
