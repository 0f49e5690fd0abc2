// Shows one job's figures, what it waits for, and how it ended.

import { drawCells } from './cells.js';
import { drawChart } from './chart.js';
import { curveOf } from './curve.js';
import { $, classes, html, prose, set, sync, write } from './dom.js';
import { duration, number, rate, shorten } from './format.js';
import { percent, shareOf, stateOf } from './jobs.js';
import { createName, drawName } from './names.js';

$('#job-id').append(createName());

export function drawJob(state, job) {
  $('#no-job').hidden = Boolean(job) || !state.at;
  $('#job-body').hidden = $('#job-title').hidden = !job;
  if (!job) return;

  set($('#job-state'), { class: `badge ${job.state}` });
  write($('#job-state'), stateOf(job));
  drawName($('#job-id .name'), job.id);
  const curve = job.samples ? curveOf(job) : undefined;
  drawFigures(job, curve, job.ended || Boolean(state.endMessage));
  drawNote(state, job);
  $('#job-pictures').hidden = !curve;
  $('#no-figures').hidden = Boolean(curve) || !job.ended;
  if (!curve) return;
  drawChart(state, job, curve);
  $('#job-cells').hidden = Boolean(job.tasks);
  drawCells(state, job);
}

// A job without a curve is known only from the cluster's history.
function drawFigures(job, curve, over) {
  const share = shareOf(job);
  const now = job.why ? 0 : curve?.now;
  const foreseeable = !over && curve?.countsWork && now > 0 && share > 0;
  const what = curve?.ofMessages ? 'Messages' : 'Rate';
  const seen = figure => (curve ? figure() : '–');
  const figures = [
    [over ? `${what}, on average` : what, seen(() => (over && curve.mean === 0 ? '–' : rate(over ? curve.mean : now, curve.unit)))],
    [over && share !== 1 ? 'Last seen' : 'Done', percent(share)],
    ['Elapsed', duration(job.elapsed_s)],
    ['To go', foreseeable ? duration(Math.max(0, job.total - job.done) / now) : '–'],
    ...(job.tasks ? taskFigures(job.tasks, over) : [
      ['Moves', seen(() => number(job.moves))],
      ['Checkpoints', seen(() => number(job.checkpoints))],
      ['Recoveries', seen(() => number(job.recoveries))],
    ]),
  ].map(([id, value]) => ({ id, value }));
  sync($('#job-figures'), figures,
    ({ id }) => html('div', {}, html('dt', {}, id), html('dd', {})),
    (element, { value }) => write(element.lastChild, value));
  set($('#job-bar'), { class: classes('bar', job.ended && job.state) });
  $('#job-bar i').style.width = `${100 * (share ?? 0)}%`;
}

// The counts are those of the last poll, so they would be wrong for a job that has ended.
function taskFigures(tasks, over) {
  return [['Waiting', tasks.waiting], ['Running', tasks.running], ['Succeeded', tasks.done], ['Failed', tasks.failed]]
    .map(([name, count]) => [name, over ? '–' : number(count)]);
}

// noteOf returns a sentence about the job, and the details below it.
function noteOf(state, job) {
  const cause = job.cause ? [job.cause] : [];
  if (job.state === 'succeeded') return ['This job has succeeded.', []];
  if (job.failed_check) return ['This job ran to its end, but its result has failed its check.', cause];
  if (job.state === 'failed') return ['This job has failed.', cause];
  if (job.state === 'canceled') return ['This job was canceled.', cause];
  if (state.endMessage) return [`This job was still ${job.state} when the dashboard ended.`, []];
  if (job.state === 'paused') return [`This job is paused. \`phx resume ${job.id}\` lets it go on.`, []];
  if (job.state === 'queued') return [`This job is queued${job.waiting ? `, and waits for ${job.waiting}` : ''}.`, []];
  if (job.why) return [`No progress for ${duration(job.still_s)}. \`phx why ${job.id}\` has the details.`, job.why];
  if (job.waiting) return [`Waiting for ${job.waiting}.`, []];
  const driver = state.nodes.find(node => node.id === job.driver)?.name ?? 'another node';
  return [`${job.app}, driven by ${shorten(driver, 30)}${job.doing ? ` · ${job.doing}` : ''}`, []];
}

function drawNote(state, job) {
  const [sentence, details] = noteOf(state, job);
  const tone = job.state === 'running' ? details.length > 0 && 'stalled' : job.state;
  set($('#job-note'), { class: classes(tone && 'boxed', tone) });
  prose($('#job-note p'), sentence);
  sync($('#job-note ul'), [...new Set(details)].map(id => ({ id })), () => html('li', {}), (item, { id }) => prose(item, id));
}
