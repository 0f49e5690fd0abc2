// Paints a job's grid of cells in the colours of their nodes. One that has moved lights up.

import { colorOf, neutral } from './colors.js';
import { $, html, set, sync, write } from './dom.js';
import { focused, follow } from './focus.js';
import { count, number } from './format.js';
import { eased, redraw } from './frame.js';
import { createName, drawName, tagger } from './names.js';

const glowMilliseconds = 900;
// Where cells would be smaller than this many pixels, one is painted for several.
const finest = 2;
const maxLegend = 8;

const canvas = $('#cells');
// What is on the canvas. holders has 0 for a cell that is nowhere, or else 1 + its node's index.
let shown = { holders: [], before: [], nodes: [] };
let latest;
let tiling;

follow($('#holders'));
follow(canvas, ({ offsetX, offsetY }) => {
  if (!tiling) return null;
  const cell = Math.floor(offsetY / tiling.height) * tiling.cols + Math.floor(offsetX / tiling.width);
  return shown.nodes[shown.holders[cell] - 1]?.id;
});

async function unpack(packed) {
  const zipped = new Blob([Uint8Array.from(atob(packed), letter => letter.charCodeAt(0))]);
  return new Uint16Array(await new Response(zipped.stream().pipeThrough(new DecompressionStream('deflate'))).arrayBuffer());
}

async function load({ id, grid, nodes }) {
  const key = latest = `${id} ${grid?.packed}`;
  const holders = grid ? await unpack(grid.packed) : [];
  if (key !== latest) return;
  const before = id === shown.id && holders.length === shown.holders.length ? shown.holders : holders;
  shown = { ...grid, id, nodes, holders, before, since: performance.now() };
  redraw();
}

export function drawCells(state, job) {
  if (latest !== `${job.id} ${job.grid?.packed}`) load(job);
  canvas.hidden = !job.grid;
  canvas.classList.toggle('tall', job.grid?.rows > 12 && job.grid.cols > 1);
  paint(state);

  const holding = (job.nodes ?? []).filter(node => node.cells > 0);
  const { rows, cols } = job.grid ?? {};
  write($('#cells-caption'), job.grid ? `${number(rows)} × ${number(cols)} on ${count(holding.length, 'node')}` : 'This job has no cells now.');
  // Of many nodes, the legend has the one in focus.
  const listed = holding.length > maxLegend ? holding.filter(node => node.id === focused()) : holding;
  const tagOf = tagger(holding);
  sync($('#holders'), listed,
    () => html('li', {}, html('i', { class: 'swatch' }), createName(), html('small', { class: 'tag' }), html('small', {})),
    (item, node) => {
      set(item, { '--color': colorOf(state, node.id) });
      const [, name, tag, cells] = item.children;
      drawName(name, node.name);
      write(tag, tagOf(node));
      write(cells, number(node.cells));
    });
}

// tile fills the canvas with the grid. A single row or column that would be too fine is wrapped.
function tile({ rows, cols }, width, height) {
  const cells = rows * cols;
  if (cols === 1 || rows === 1) {
    rows = cells <= width / 8 ? 1 : Math.ceil(Math.sqrt(cells * height / width));
    cols = Math.ceil(cells / rows);
  }
  return { rows, cols, width: width / cols, height: height / rows };
}

function paint(state) {
  const { width, height } = canvas.getBoundingClientRect();
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  const { holders, before, nodes } = shown;
  tiling = holders.length > 0 ? tile(shown, width, height) : null;
  if (!tiling) return;

  const pen = canvas.getContext('2d');
  const snap = x => Math.round(x * devicePixelRatio);
  const colors = [neutral, ...nodes.map(node => colorOf(state, node.id))];
  const lit = 1 + nodes.findIndex(node => node.id === focused());
  const glow = 1 - eased(shown.since, glowMilliseconds);
  const side = Math.min(tiling.width, tiling.height);
  const gap = snap(side >= 12 ? 2 : side >= 5 ? 1 : 0);
  const [down, across] = [Math.ceil(finest / tiling.height), Math.ceil(finest / tiling.width)];
  let glowing = false;
  for (let row = 0; row < tiling.rows; row += down) {
    for (let col = 0; col < tiling.cols && row * tiling.cols + col < holders.length; col += across) {
      const cell = row * tiling.cols + col;
      const [left, top] = [snap(col * tiling.width), snap(row * tiling.height)];
      const shape = [left, top, snap((col + across) * tiling.width) - left - gap, snap((row + down) * tiling.height) - top - gap];
      const fill = (color, alpha) => {
        [pen.fillStyle, pen.globalAlpha] = [color, alpha];
        pen.beginPath();
        pen.roundRect(...shape, gap * 1.5);
        pen.fill();
      };
      fill(colors[holders[cell]], holders[cell] === 0 || (lit && holders[cell] !== lit) ? 0.15 : 0.9);
      if (glow > 0 && holders[cell] !== before[cell]) {
        fill('#fff', 0.8 * glow);
        glowing = true;
      }
    }
  }
  if (glowing) requestAnimationFrame(() => paint(state));
}
