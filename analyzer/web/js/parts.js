// Unpacks the page's data; analyzer/page/part.h describes the encoding.

/**
 * A query's result by column, with addresses made whole again.
 * @param {Record<string, any[]>} columns
 */
function withWholeAddresses(columns) {
  const addresses = columns.address ?? [];
  for (let i = 1; i < addresses.length; i++) addresses[i] += addresses[i - 1];
  return columns;
}

/** @param {any} member */
function isQueryResult(member) {
  return typeof member === 'object' && member !== null && !Array.isArray(member);
}

/**
 * A part with its queries' results as columns, or null if the page had no room for it.
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function readColumns(name) {
  const base64 = document.getElementById(`part-${name}`)?.textContent;
  if (!base64) return null;
  const text = atob(base64);
  const zipped = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream('gzip'));
  const part = await new Response(stream).json();
  Object.values(part).filter(isQueryResult).forEach(withWholeAddresses);
  return part;
}

/** @param {Record<string, any[]>} columns */
function toRows(columns) {
  const entries = Object.entries(columns);
  return entries[0][1].map((_, i) => Object.fromEntries(entries.map(([name, values]) => [name, values[i]])));
}

/**
 * A part with its queries' results as arrays of rows.
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function readRows(name) {
  const members = Object.entries(await readColumns(name));
  return Object.fromEntries(members.map(([key, member]) => [key, isQueryResult(member) ? toRows(member) : member]));
}
