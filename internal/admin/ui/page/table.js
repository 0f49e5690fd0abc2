// Lists the nodes with their load and queues.

import { colorOf } from './colors.js';
import { $, classes, html, set, svg, sync, write } from './dom.js';
import { focused, follow, isPinned } from './focus.js';
import { byName, bytes, compare, isProgram, number } from './format.js';
import { redraw } from './frame.js';
import { createName, drawName, tagger } from './names.js';

const spark = { width: 80, height: 18, samples: 40 };

// A shorter word of the filter would match IDs by chance.
const minIDLetters = 4;

const labelsOf = node => Object.entries(node.labels ?? {}).map(pair => pair.join('=')).join(' ');

// figure is a column of numbers, which a node has only if it has answered.
const figure = (id, title, help, value, text) => ({
  id, title, help,
  value: node => (node.load ? value(node) : -1),
  draw(cell, node) {
    write(cell, node.load ? text(value(node), node) : '');
    cell.classList.toggle('zero', !node.load || value(node) === 0);
  },
});

const queue = (id, title, help) => figure(id, title, help, node => node.queues[`${id}_bytes`], x => (x > 0 ? bytes(x) : '–'));

const columns = [
  {
    id: 'node', title: 'Node', order: byName,
    // The button lets the keyboard pick the node. Its click is that of the row.
    parts: () => [html('i', { class: 'swatch' }), html('button', {}, createName()), html('small', { class: 'tag' }), html('small', { class: 'name' })],
    draw(cell, node, tagOf) {
      const [, button, tag, notes] = cell.firstChild.children;
      set(button, { 'aria-pressed': isPinned(node.id) });
      drawName(button.firstChild, node.name);
      write(tag, tagOf(node));
      write(notes, [isProgram(node) && 'program', labelsOf(node)].filter(Boolean).join(' '));
      set(cell, { title: `${node.name} (${node.role} ${node.id.slice(0, 8)}) ${labelsOf(node)}` });
    },
  },
  {
    id: 'state', title: 'State',
    order: (a, b) => (a.state === 'alive') - (b.state === 'alive') || compare(a.state, b.state),
    draw(cell, node) {
      write(cell, node.state);
      set(cell, { title: node.cause });
    },
  },
  figure('cells', 'Cells', 'Cells of all jobs', node => node.cells, number),
  figure('busy', 'Busy', 'Handlers that run now, out of its workers', node => node.load.handlers, (x, node) => `${x} / ${node.workers}`),
  {
    id: 'cpu', title: 'CPU', help: 'The processor time that it uses; 100% is one core', value: node => node.load?.cpu ?? -1,
    parts: () => [svg('svg', { class: 'spark' }, svg('path', {}), svg('polyline', {})), html('span', { class: 'value' })],
    draw: drawCPU,
  },
  {
    id: 'memory', title: 'Memory', help: 'What its jobs take of its --memory', value: node => node.load?.memory_bytes ?? -1,
    parts: () => [html('div', { class: 'bar' }, html('i', {})), html('span', { class: 'value' })],
    draw(cell, { load }) {
      const [bar, value] = cell.firstChild.children;
      bar.hidden = !load;
      bar.firstChild.style.width = `${load?.budget_bytes > 0 ? 100 * load.memory_bytes / load.budget_bytes : 0}%`;
      write(value, load ? bytes(load.memory_bytes) : '');
    },
  },
  figure('sending', 'Sending', 'Bytes a second to other nodes', node => node.send_rate, x => `${bytes(x)}/s`),
  figure('ready', 'Ready', 'Cells that have a message to handle', node => node.ready, number),
  queue('mailbox', 'Mailbox', 'Messages that wait here for a handler'),
  queue('outbox', 'Outbox', 'Messages from here that their receivers have yet to take'),
  queue('flow', 'In flight', 'Sent to other nodes, and not acknowledged'),
  queue('relay', 'Relaying', 'Being passed on for others'),
];

function drawCPU(cell, node) {
  const [picture, value] = cell.firstChild.children;
  const past = node.cpu ?? [];
  const most = Math.max(1, node.workers, ...past);
  const x = i => spark.width * (1 - (past.length - 1 - i) / (spark.samples - 1));
  const points = past.map((cpu, i) => `${x(i).toFixed(1)},${(1 + (spark.height - 2) * (1 - cpu / most)).toFixed(1)}`).join(' ');
  set(picture.firstChild, { d: points && `M${x(0)},${spark.height} ${points} ${spark.width},${spark.height}z` });
  set(picture.lastChild, { points });
  write(value, node.load ? `${Math.round(100 * node.load.cpu)}%` : '');
}

let sortBy = columns[0];

$('#filter').oninput = redraw;
follow($('#nodes tbody'));
$('#nodes thead tr').append(...columns.map(column => {
  const button = html('button', { title: column.help }, column.title);
  button.onclick = () => {
    sortBy = column;
    redraw();
  };
  return html('th', { class: `col-${column.id}`, scope: 'col' }, button);
}));

const createRow = () => html('tr', {}, ...columns.map(({ id, parts }) =>
  html('td', { class: `col-${id}` }, parts ? html('div', {}, ...parts()) : '')));

export function drawTable(state) {
  const words = $('#filter').value.toLowerCase().split(/\s+/);
  const matches = node => words.every(word => node.id.startsWith(word) && word.length >= minIDLetters
    || `${node.name} ${node.state} ${labelsOf(node)} ${node.job ?? ''}`.toLowerCase().includes(word));
  const tagOf = tagger(state.nodes);
  const order = sortBy.order ?? ((a, b) => sortBy.value(b) - sortBy.value(a));
  const nodes = state.nodes.filter(matches).sort((a, b) => order(a, b) || byName(a, b));

  columns.forEach((column, i) => set($('#nodes thead tr').children[i], {
    'aria-sort': column === sortBy ? (column.order ? 'ascending' : 'descending') : undefined,
  }));
  sync($('#nodes tbody'), nodes, createRow, (row, node) => {
    set(row, { class: classes(node.state, node.departed && 'departed', node.id === focused() && 'focus'), '--color': colorOf(state, node.id) });
    columns.forEach((column, i) => column.draw(row.children[i], node, tagOf));
  });
}
