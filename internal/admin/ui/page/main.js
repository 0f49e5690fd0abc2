// Holds the latest state, and has every part of the page drawn from it.

import { emptyState, subscribe } from './feed.js';
import { forget } from './focus.js';
import { drawWith, redraw } from './frame.js';
import { drawGraph } from './graph.js';
import { drawHeader } from './header.js';
import { drawJob } from './job.js';
import { choose, drawJobs } from './jobs.js';
import { drawTable } from './table.js';

let state = emptyState;
let feed = 'fresh';

drawWith(() => {
  drawHeader(state, feed);
  drawJob(state, choose(state));
  drawJobs(state);
  drawGraph(state);
  drawTable(state);
});

subscribe(next => {
  [state, feed] = [next, 'fresh'];
  forget(id => id in state.colors || state.nodes.some(node => node.id === id));
  redraw();
}, trouble => {
  feed = trouble;
  redraw();
});

addEventListener('resize', redraw);
