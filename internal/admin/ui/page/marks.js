// Marks a job's events on its chart: joins, leaves and crashes above, checkpoints below.

import { svg } from './dom.js';
import { shorten } from './format.js';

// The most important come first, as they get the room for their labels first.
const kinds = {
  crash: { verb: 'crashed', glyph: 'M-4.5-3-3-4.5 0-1.5 3-4.5 4.5-3 1.5 0 4.5 3 3 4.5 0 1.5-3 4.5-4.5 3-1.5 0z' },
  leave: { verb: 'left', glyph: 'M-4.5-3.5h9L0 4.5z' },
  join: { verb: 'joined', glyph: 'M-4.5 3.5h9L0-4.5z' },
};

// A kind has no more marks than this. Its events are put together until it does.
const maxMarks = 5;

// All in pixels. Events of a kind that are closer than groupWidth always share a mark.
const groupWidth = 22;
const letterWidth = 6.3;
const laneHeight = 15;
const lanes = 3;

function groups(events, kind, x, most, width = groupWidth) {
  const found = [];
  for (const event of events.filter(event => event.kind === kind)) {
    const at = x(event.at_s);
    if (!(at - found.at(-1)?.at < width)) found.push({ at, names: [] });
    found.at(-1).names.push(event.node);
  }
  return found.length > most ? groups(events, kind, x, most, 2 * width) : found;
}

function labelOf(names, verb) {
  const who = names.length > 2 ? `${names.length} nodes` : names.map(name => shorten(name, 14)).join(', ');
  return `${who} ${verb}`;
}

export function marks(events, x, box) {
  const taken = Array.from({ length: lanes }, () => []);
  // claim returns the lowest lane that is free between two places, or -1.
  const claim = (from, to) => {
    const lane = taken.findIndex(spans => spans.every(span => to < span.from || from > span.to));
    taken[lane]?.push({ from, to });
    return lane;
  };

  const lines = [];
  const labels = [];
  for (const [kind, { verb, glyph }] of Object.entries(kinds)) {
    for (const { at, names } of groups(events, kind, x, maxMarks)) {
      const label = labelOf(names, verb);
      const width = 10 + letterWidth * label.length;
      const flip = at + width > box.right;
      const lane = flip ? claim(at - width, at + 6) : claim(at - 6, at + width);
      // A mark that finds no room for its label sits inside the chart.
      const y = box.top - 10 - laneHeight * lane;
      lines.push(svg('g', { class: `event ${kind}` }, svg('line', { x1: at, x2: at, y1: y + 6, y2: box.bottom })));
      labels.push(svg('g', { class: `event ${kind}`, transform: `translate(${at} ${y})` },
        svg('title', {}, `${names.join(', ')} ${verb}`),
        svg('path', { d: glyph }),
        svg('text', { x: flip ? -9 : 9, y: 4, 'text-anchor': flip ? 'end' : 'start' }, lane < 0 ? '' : label)));
    }
  }
  const checkpoints = groups(events, 'checkpoint', x, Infinity).map(({ at }) =>
    svg('path', { class: 'checkpoint', d: `M${at} ${box.bottom - 4.5}l4.5 4.5-4.5 4.5-4.5-4.5z` }, svg('title', {}, 'checkpoint')));
  return [...lines, ...labels, ...checkpoints];
}
