// Starts the page. analyzer/page/document.h says how the modules become one script.
import { followAddress } from './address.js';
import { setUpCgroup } from './cgroup.js';
import { hideDeadLinks, setUpChooser } from './chooser.js';
import { setUpClasses } from './classes.js';
import { setUpCompare } from './compare.js';
import { loadIndex } from './data.js';
import { byId } from './dom.js';
import { setUpFailures } from './failures.js';
import { setUpFlame } from './flame.js';
import { setUpHolders } from './holders.js';
import { setUpHoles } from './holes.js';
import { setUpMap } from './map.js';
import { setUpPools } from './pools.js';
import { setUpSegments } from './segments.js';
import { setUpSites } from './sites.js';
import { loadStacks } from './stacks.js';
import { onChange, state } from './state.js';
import { setUpTheme } from './theme.js';
import { setUpThreads } from './threads.js';
import { setUpTimeline } from './timeline.js';
import { setUpTree } from './tree.js';
import { setUpVerdict } from './verdict.js';

/** @param {string} why */
function showTrouble(why) {
  byId('trouble').textContent = `This page cannot be shown: ${why}`;
  byId('trouble').hidden = false;
  byId('bar').hidden = byId('main').hidden = true;
}

async function start() {
  byId('unstarted').remove();
  setUpTheme();
  [state.index] = await Promise.all([loadIndex(), loadStacks()]);
  const [{ opening_snapshot_id: opening, damage }] = state.index.recording;
  if (opening === 0) {
    showTrouble(`the recording ends before its first snapshot${damage ? ` (${damage})` : ''}. Record it again.`);
    return;
  }
  setUpChooser();
  setUpVerdict();
  setUpFailures();
  setUpTimeline();
  setUpTree();
  setUpCgroup();
  setUpMap();
  setUpSites();
  setUpFlame();
  setUpCompare();
  setUpHolders();
  setUpClasses();
  setUpThreads();
  setUpHoles();
  setUpPools();
  setUpSegments();
  onChange(['snapshot'], hideDeadLinks);
  await followAddress();
}

addEventListener('unhandledrejection', ({ reason }) =>
  showTrouble(`${reason}. It needs a whole file and a browser from 2023 or later.`),
);
start();
