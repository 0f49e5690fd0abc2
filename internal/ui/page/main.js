// Holds the latest state, and has every part of the page drawn from it.

import { emptyState, subscribe } from './feed.js';
import { forget } from './focus.js';
import { drawWith, redraw } from './frame.js';
import { drawGraph } from './graph.js';
import { drawHeader } from './header.js';
import { drawJob } from './job.js';
import { drawTable } from './table.js';

let state = emptyState;
let broken = false;

drawWith(() => {
  drawHeader(state, broken);
  drawJob(state);
  drawGraph(state);
  drawTable(state);
});

subscribe(next => {
  [state, broken] = [next, false];
  forget(id => id in state.colors || state.nodes.some(node => node.id === id));
  redraw();
}, () => {
  broken = true;
  redraw();
});

addEventListener('resize', redraw);
