// What the reader has chosen. Sections listen for changes here and never call one another.
import { loadView } from './data.js';

/**
 * @import {Index, View} from './data.js'
 * @typedef {{function: string, stackId: number?}} Site all stacks of a function, or just one
 * @typedef {'process' | 'snapshot' | 'site' | 'theme'} Change a new process is a new snapshot too
 */

/** main.js fills in `index` and `view` before any listener runs. */
export const state = /** @type {{index: Index, view: View, site: Site?}} */ ({ site: null });

/** @type {{changes: Change[], listener: () => void}[]} */
const listeners = [];
let wantedSnapshotId = 0;

/**
 * @param {Change[]} changes
 * @param {() => void} listener
 */
export function onChange(changes, listener) {
  listeners.push({ changes, listener });
}

/** @param {Change[]} happened */
export function announce(happened) {
  for (const { changes, listener } of listeners) {
    if (changes.some((change) => happened.includes(change))) listener();
  }
}

/** @param {number} snapshotId */
export async function chooseSnapshot(snapshotId) {
  wantedSnapshotId = snapshotId;
  document.body.ariaBusy = 'true';
  const view = await loadView(state.index, snapshotId, state.view ?? null);
  if (wantedSnapshotId !== snapshotId) return;

  const sameProcess = view.process === state.view?.process;
  state.view = view;
  if (!sameProcess) state.site = null;
  announce(sameProcess ? ['snapshot'] : ['process', 'snapshot', 'site']);
  document.body.ariaBusy = 'false';
}

/** @param {Site?} site */
export function chooseSite(site) {
  state.site = site;
  announce(['site']);
}
