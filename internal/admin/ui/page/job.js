// Lets the user choose a job, and shows its figures and what it waits for.

import { drawCells } from './cells.js';
import { drawChart } from './chart.js';
import { curveOf } from './curve.js';
import { $, classes, html, prose, set, sync, write } from './dom.js';
import { duration, number, rate } from './format.js';
import { redraw } from './frame.js';

// The shown job stays until it ends and another runs, or for good if it was clicked.
let shownID, clickedID;

function choose(jobs) {
  return jobs.find(job => job.id === clickedID)
    ?? jobs.find(job => job.id === shownID && !job.ended)
    ?? jobs.findLast(job => !job.ended)
    ?? jobs.find(job => job.id === shownID)
    ?? jobs.at(-1);
}

export function drawJob(state) {
  const job = choose(state.jobs);
  shownID = job?.id;
  $('#no-job').hidden = Boolean(job) || !state.at;
  $('#job-body').hidden = !job;
  drawTabs(state.jobs);
  if (!job) return;

  const ended = job.ended || Boolean(state.endMessage);
  const curve = curveOf(job);
  drawFigures(job, curve, ended);
  drawNote(state, job, ended);
  drawChart(state, job, curve);
  drawCells(state, job);
}

function drawTabs(jobs) {
  const create = job => {
    const tab = html('button', {}, job.id);
    tab.onclick = () => {
      clickedID = job.id;
      redraw();
    };
    return tab;
  };
  sync($('#job-tabs'), jobs.toReversed(), create, (tab, job) => set(tab, {
    class: classes('name', job.ended && 'ended', job.why && 'stalled'),
    'aria-pressed': job.id === shownID,
  }));
}

function drawFigures(job, curve, ended) {
  const share = job.total > 0 ? Math.min(1, Math.max(0, job.done / job.total)) : 0;
  const now = job.why ? 0 : curve.now;
  const foreseeable = !ended && curve.countsWork && now > 0 && share > 0;
  const what = curve.ofMessages ? 'Messages' : 'Rate';
  const figures = [
    ended ? [`${what}, on average`, rate(curve.mean, curve.unit)] : [what, rate(now, curve.unit)],
    [ended ? 'Last seen' : 'Done', curve.countsWork ? `${Math.floor(100 * share)}%` : '–'],
    ['Elapsed', duration(job.age_s)],
    ['To go', foreseeable ? duration(Math.max(0, job.total - job.done) / now) : '–'],
    ['Moves', number(job.moves)],
    ['Checkpoints', number(job.checkpoints)],
    ['Recoveries', number(job.recoveries)],
  ].map(([id, value]) => ({ id, value }));
  sync($('#job-figures'), figures,
    ({ id }) => html('div', {}, html('dt', {}, id), html('dd', {})),
    (element, { value }) => write(element.lastChild, value));
  $('#job-bar i').style.width = `${100 * share}%`;
}

function noteOf(state, job, ended) {
  if (ended) return 'This job has ended.';
  if (job.why) return `No progress for ${duration(job.still_s)}. \`phx why ${job.id}\` has the details.`;
  if (job.waiting) return `Waiting for ${job.waiting}.`;
  const driver = state.nodes.find(node => node.id === job.driver)?.name ?? 'another node';
  return `${job.app}, driven by ${driver}${job.doing ? ` · ${job.doing}` : ''}`;
}

function drawNote(state, job, ended) {
  const reasons = ended ? [] : [...new Set(job.why)];
  set($('#job-note'), { class: classes(reasons.length > 0 && 'stalled') });
  prose($('#job-note p'), noteOf(state, job, ended));
  sync($('#job-note ul'), reasons.map(id => ({ id })), () => html('li', {}), (item, { id }) => prose(item, id));
}
