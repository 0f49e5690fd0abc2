// Draws the graph's links and relayed paths, with their round-trip times and a legend.

import { $, classes, html, svg, sync, write } from './dom.js';
import { micros, number } from './format.js';

const kinds = { shm: 'shm', tcp: 'TCP', quic: 'QUIC', relay: 'relayed' };
// More round-trip times than this would hide the links.
const maxTimes = 32;

// waysOf returns links and relayed paths alike, each with the IDs along it.
export function waysOf({ nodes, links, relays }) {
  const known = new Set(nodes.map(node => node.id));
  const relayed = new Map(); // one direction of each pair
  for (const { from, to, via } of relays) {
    const ids = [from, ...via ?? [], to];
    if (ids.every(id => known.has(id))) relayed.set([from, to].sort().join(), { kind: 'relay', ids });
  }
  return [
    ...links.map(link => ({ kind: link.kind, rtt: link.rtt_us, shortcut: !link.backbone, ids: [nodes[link.a].id, nodes[link.b].id] })),
    ...relayed.values(),
  ];
}

// arc is the curve between two places on the ring, bent towards its centre by at most a share.
function arc(a, b, ring, most) {
  const pull = most * Math.min(1, Math.hypot(a.x - b.x, a.y - b.y) / 150);
  const bend = axis => (a[axis] + b[axis]) / 2 * (1 - pull) + ring[axis] * pull;
  const control = { x: bend('x'), y: bend('y') };
  const along = (axis, t) => (1 - t) ** 2 * a[axis] + 2 * t * (1 - t) * control[axis] + t ** 2 * b[axis];
  const point = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  return { d: `M${point(a)}Q${point(control)} ${point(b)}`, at: t => ({ x: along('x', t), y: along('y', t) }) };
}

// drawLinks points out the ways in lit, unless that is null.
export function drawLinks(ways, lit, ring) {
  // A relayed path bends further, so that it does not hide the links that it takes.
  const arcsOf = ({ ids, kind }) => ids.slice(1).map((id, i) =>
    arc(ring.places.get(ids[i]), ring.places.get(id), ring, kind === 'relay' ? 0.6 : 0.2));

  // One path for each look keeps thousands of links cheap.
  const looks = new Map();
  for (const way of ways) {
    const look = classes(way.kind, way.shortcut && 'shortcut', lit && (lit.has(way) ? 'lit' : 'dim'));
    if (!looks.has(look)) looks.set(look, []);
    looks.get(look).push(arcsOf(way).map(({ d }) => d).join(''));
  }
  // The more there are of a kind, the fainter each is, so that the rare ones stand out.
  $('#graph-links').replaceChildren(...[...looks].sort(([, a], [, b]) => b.length - a.length).map(([look, arcs]) =>
    svg('path', { class: look, d: arcs.join(''), '--ink': Math.min(0.9, 3 / Math.sqrt(arcs.length)) })));

  const timed = [...lit ?? ways].filter(way => way.rtt > 0);
  $('#graph-times').replaceChildren(...times(timed.length <= maxTimes ? timed : [], arcsOf));
  drawLegend([...lit ?? ways]);
}

// times puts each label at the first place on its link that no other has taken.
function times(ways, arcsOf) {
  const taken = [];
  const free = ({ x, y }) => taken.every(other => Math.abs(other.x - x) > 52 || Math.abs(other.y - y) > 16);
  return ways.flatMap(way => {
    const place = [0.5, 0.35, 0.65, 0.22, 0.78].map(arcsOf(way)[0].at).find(free);
    if (!place) return [];
    taken.push(place);
    return [svg('text', place, micros(way.rtt))];
  });
}

function drawLegend(ways) {
  const entries = Object.keys(kinds)
    .map(id => ({ id, ways: ways.filter(way => way.kind === id) }))
    .filter(entry => entry.ways.length > 0);
  const create = ({ id }) => html('li', { class: id, title: 'How many, and their median round-trip time' }, html('i', {}), kinds[id], html('small', {}));
  sync($('#link-kinds'), entries, create, (item, { ways }) => {
    const rtts = ways.map(way => way.rtt).filter(rtt => rtt > 0).sort((a, b) => a - b);
    write(item.lastChild, number(ways.length) + (rtts.length > 0 ? ` · ${micros(rtts[rtts.length >> 1])}` : ''));
  });
}
