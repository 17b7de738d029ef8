// Starts the page. analyzer/page/document.h says how the modules become one script.
import { setUpChooser } from './chooser.js';
import { setUpCompare } from './compare.js';
import { loadIndex } from './data.js';
import { setUpFailures } from './failures.js';
import { setUpFlame } from './flame.js';
import { setUpHoles } from './holes.js';
import { setUpMap } from './map.js';
import { setUpPools } from './pools.js';
import { setUpSegments } from './segments.js';
import { setUpSites } from './sites.js';
import { loadStacks } from './stacks.js';
import { chooseSnapshot, showTrouble, state } from './state.js';
import { setUpTheme } from './theme.js';
import { setUpTimeline } from './timeline.js';
import { setUpVerdict } from './verdict.js';

async function start() {
  setUpTheme();
  [state.index] = await Promise.all([loadIndex(), loadStacks()]);
  setUpChooser();
  setUpVerdict();
  setUpFailures();
  setUpTimeline();
  setUpMap();
  setUpSites();
  setUpFlame();
  setUpCompare();
  setUpHoles();
  setUpPools();
  setUpSegments();
  await chooseSnapshot(state.index.recording[0].opening_snapshot_id);
}

addEventListener('unhandledrejection', (event) => showTrouble(event.reason));
start();
