// Sizes, counts and times, spelt as the report spells them.

const SIZE_UNITS = ['KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];

/** @param {number} value */
function threeDigits(value) {
  const magnitude = Math.abs(value);
  return value.toFixed(magnitude < 9.995 ? 2 : magnitude < 99.95 ? 1 : 0);
}

/** @param {number} bytes */
export function formatSize(bytes) {
  if (Math.abs(bytes) < 1024) return `${Math.round(bytes)} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; Math.abs(value) >= 1023.5 && unit + 1 < SIZE_UNITS.length; unit++) value /= 1024;
  return `${threeDigits(value)} ${SIZE_UNITS[unit]}`;
}

/**
 * Without trailing zeros, for axes and powers of two.
 * @param {number} bytes
 */
export function formatRoundSize(bytes) {
  return formatSize(bytes).replace(/\.0+ |(\.\d)0 /, '$1 ');
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString('en-US');
}

/**
 * "1 page" or "2 pages".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} ns */
export function formatTime(ns) {
  const seconds = Math.floor(ns / 1e9);
  if (ns < 1e7) return `${(ns / 1e6).toFixed(1)} ms`;
  if (seconds < 1) return `${Math.floor(ns / 1e6)} ms`;
  if (seconds < 120) return `${threeDigits(ns / 1e9)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {number} address */
export function formatAddress(address) {
  return `0x${Math.floor(address).toString(16)}`;
}

/**
 * Never rounds something to nothing, or a part to the whole.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 1) return '<1%';
  return percent > 99 && percent < 100 ? '>99%' : `${Math.round(percent)}%`;
}

/**
 * A long C++ name with its template arguments left out, so that an ellipsis spares the method.
 * @param {string} name
 */
export function shortName(name) {
  let short = name;
  for (let before = ''; short.length > 60 && short !== before && !name.includes('operator');) {
    before = short;
    short = short.replace(/<[^<>]*>/g, '‹…›');
  }
  return short;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}
