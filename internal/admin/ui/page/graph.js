// Draws the overlay: the nodes on a ring, and what the one in focus is linked to.

import { colorOf } from './colors.js';
import { $, classes, set, svg, sync, write } from './dom.js';
import { focused, follow } from './focus.js';
import { count, isProgram, shorten } from './format.js';
import { drawLinks, waysOf } from './links.js';
import { tagger } from './names.js';
import { angles } from './ring.js';

// Beyond this many nodes, they are small and their names point outwards.
const maxRoomy = 16;
// The pixels of the ring that a name needs then.
const namePitch = 12;

const graph = $('#graph');
let ring = { places: new Map() };
let gliding = 0;

// The nearest node counts, as in a crowd each is too small to hit.
follow(graph, event => {
  const { left, top } = graph.getBoundingClientRect();
  const off = ([, { x, y }]) => Math.hypot(x - event.clientX + left, y - event.clientY + top);
  return [...ring.places].filter(place => off(place) < 30).sort((a, b) => off(a) - off(b))[0]?.[0];
});

function layOut(nodes) {
  const { width, height } = graph.getBoundingClientRect();
  const crowded = nodes.length > maxRoomy;
  const radius = Math.max(40, crowded ? Math.min(width, height) / 2 - 62 : Math.min(width / 2 - 90, height / 2 - 46));
  const { angleOf, moving } = angles(nodes);
  const [x, y, reach] = [width / 2, height / 2, nodes.length > 1 ? radius : 0];
  const places = new Map([...angleOf].map(([id, angle], rank) =>
    [id, { rank, angle, x: x + reach * Math.cos(angle), y: y + reach * Math.sin(angle) }]));
  const pitch = 2 * Math.PI * radius / nodes.length;
  return { x, y, places, moving, crowded, pitch, dot: crowded ? Math.max(1.5, Math.min(6, 0.42 * pitch)) : 9 };
}

export function drawGraph(state) {
  ring = layOut(state.nodes);
  graph.classList.toggle('crowded', ring.crowded);

  const ways = waysOf(state);
  const centre = state.nodes.find(node => node.id === focused());
  const lit = centre && new Set(ways.filter(way => way.ids.includes(centre.id)));
  const near = centre && new Set([centre.id, ...[...lit].flatMap(way => way.ids)]);
  drawLinks(ways, lit, ring);
  write($('#graph-caption'), centre ? captionOf(centre, [...lit]) : 'Point at a node to see its links');

  const named = chooseNames(state.nodes, centre, near);
  const letters = ring.crowded ? 9 : 12;
  const tagOf = tagger(state.nodes, letters);
  const labelOf = node => {
    const tag = tagOf(node).slice(0, 4);
    return (isProgram(node) ? '↳' : '') + (tag ? `${shorten(node.name, letters - 3)} ${tag}` : shorten(node.name, letters));
  };
  sync($('#graph-nodes'), state.nodes, createNode, (element, node) => {
    set(element, {
      class: classes('node', node.state, node.departed && 'departed', node === centre && 'focus', near && !near.has(node.id) && 'dim'),
      '--color': colorOf(state, node.id),
    });
    drawNode(element, node, named.has(node.id) ? labelOf(node) : '');
  });

  cancelAnimationFrame(gliding);
  if (ring.moving) gliding = requestAnimationFrame(() => drawGraph(state));
}

function captionOf(node, ways) {
  const links = ways.filter(way => way.kind !== 'relay').length;
  const carried = ways.filter(way => way.ids.slice(1, -1).includes(node.id)).length;
  return `${shorten(node.name, 30)}: ${count(links, 'link')}${carried > 0 ? `, relays for ${count(carried, 'pair')}` : ''}`;
}

// chooseNames returns the nodes whose names fit on the ring. The focus comes first, then
// its neighbours or else the nodes in trouble, and then evenly spaced others.
function chooseNames(nodes, centre, near) {
  const apart = ring.crowded ? Math.ceil(namePitch / ring.pitch) : 1;
  const rankOf = node => ring.places.get(node.id).rank;
  const candidates = ring.crowded && centre
    ? [centre, ...nodes.filter(node => near.has(node.id))]
    : [...nodes.filter(node => node.state !== 'alive'), ...nodes.filter(node => rankOf(node) % apart === 0)];
  const named = new Set();
  const blocked = new Set();
  for (const node of candidates) {
    if (blocked.has(rankOf(node))) continue;
    named.add(node.id);
    for (let d = 1 - apart; d < apart; d++) blocked.add((rankOf(node) + d + nodes.length) % nodes.length);
  }
  return named;
}

const createNode = node => svg('g', {},
  svg('circle', { class: 'ring' }),
  svg('circle', { class: 'load', pathLength: 1 }),
  svg('circle', { class: 'dot' }),
  svg('text', {}),
  svg('title', {}, `${node.name} (${node.id.slice(0, 8)})`));

function drawNode(element, node, name) {
  const { x, y, angle } = ring.places.get(node.id);
  const [outline, load, dot, label] = element.children;
  const outer = ring.dot + (ring.crowded ? 2 : 5);
  const busy = node.load ? Math.min(1, node.load.cpu / Math.max(1, node.workers)) : 0;
  set(element, { transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` });
  set(outline, { r: outer });
  set(load, { r: outer, 'stroke-dasharray': `${busy.toFixed(2)} 1` });
  set(dot, { r: ring.dot });

  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  if (ring.crowded) {
    const left = cos < 0;
    const degrees = angle * 180 / Math.PI + (left ? 180 : 0);
    set(label, { x: (left ? -1 : 1) * (outer + 3), y: 0, transform: `rotate(${degrees.toFixed(1)})`, 'text-anchor': left ? 'end' : 'start' });
  } else {
    const anchor = Math.abs(cos) < 0.5 ? 'middle' : cos < 0 ? 'end' : 'start';
    set(label, { x: (outer + 8) * cos, y: (outer + 13) * sin, transform: undefined, 'text-anchor': anchor });
  }
  write(label, name);
}
