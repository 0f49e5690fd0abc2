// Draws a job's rate over time, stacked by node while those are few.

import { colorOf } from './colors.js';
import { $, classes, svg } from './dom.js';
import { focused } from './focus.js';
import { duration, rate, tick } from './format.js';
import { redraw } from './frame.js';
import { marks } from './marks.js';

const margin = { left: 38, right: 14, top: 50, bottom: 24 };
const chart = $('#rate');
let pointerX = null;

chart.onpointermove = event => {
  pointerX = event.clientX - chart.getBoundingClientRect().left;
  redraw();
};
chart.onpointerleave = () => {
  pointerX = null;
  redraw();
};

// axis returns round values from 0 to beyond most. It grows in steps, so that a curve
// stands still in between.
function axis(most, steps) {
  const step = steps.find(step => most / step <= 5) ?? most / 5;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

const timeSteps = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400, 604800];
const rateSteps = most => [1, 2, 2.5, 5, 10].map(x => x * 10 ** Math.floor(Math.log10(most / 5)));

export function drawChart(state, job, curve) {
  const { width, height } = chart.getBoundingClientRect();
  const box = { left: margin.left, right: width - margin.right, top: margin.top, bottom: height - margin.bottom };
  const peak = Math.max(...curve.points.map(point => point.total), 0) || 1;
  const times = axis(Math.max(job.age_s, 10), timeSteps);
  const rates = axis(peak, rateSteps(peak));
  const x = t => box.left + (box.right - box.left) * t / times.at(-1);
  const y = value => box.bottom - (box.bottom - box.top) * value / rates.at(-1);

  chart.replaceChildren(
    ...rates.flatMap(value => [
      svg('line', { class: 'rule', x1: box.left, x2: box.right, y1: y(value), y2: y(value) }),
      svg('text', { x: box.left - 7, y: y(value) + 4, 'text-anchor': 'end' }, tick(value)),
    ]),
    ...times.map(t => svg('text', { x: x(t), y: box.bottom + 18, 'text-anchor': t < times.at(-1) ? 'middle' : 'end' }, duration(t))),
    ...areas(state, job, curve, x, y),
    svg('line', { class: 'rule', x1: box.left, x2: box.right, y1: box.bottom, y2: box.bottom }),
    ...marks(job.events ?? [], x, box),
    ...cursor(curve, x, box),
  );
}

function areas(state, job, { points, banded }, x, y) {
  if (points.length < 2) return [];
  const outline = values => values.map((value, i) => `${x(points[i].t).toFixed(1)},${y(value).toFixed(1)}`);
  const between = (low, high) => [...outline(high), ...outline(low).reverse()].join(' ');
  let low = points.map(() => 0);
  if (!banded) {
    const totals = points.map(point => point.total);
    return [
      svg('polygon', { class: 'band whole', points: between(low, totals) }),
      svg('polyline', { class: 'total', points: outline(totals).join(' ') }),
    ];
  }
  const dimming = job.nodes.some(node => node.id === focused());
  return job.nodes.map((node, n) => {
    const high = low.map((value, i) => value + points[i].bands[n]);
    const band = svg('polygon', {
      class: classes('band', dimming && node.id !== focused() && 'dim'),
      points: between(low, high),
      '--color': colorOf(state, node.id),
    });
    low = high;
    return band;
  });
}

// cursor reads off the sample nearest to the pointer.
function cursor({ points, unit }, x, box) {
  if (pointerX === null || points.length === 0) return [];
  const off = point => Math.abs(x(point.t) - pointerX);
  const point = points.reduce((best, point) => (off(point) < off(best) ? point : best));
  const at = x(point.t);
  const flip = at > box.right - 170;
  return [svg('g', { class: 'cursor' },
    svg('line', { x1: at, x2: at, y1: box.top, y2: box.bottom }),
    svg('text', { x: at + (flip ? -6 : 6), y: box.top + 13, 'text-anchor': flip ? 'end' : 'start' },
      `${rate(point.total, unit)} at ${duration(point.t)}`))];
}
