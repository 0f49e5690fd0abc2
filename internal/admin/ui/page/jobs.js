// Lists the queue and the jobs that have ended, and lets the user choose one.

import { $, html, prose, set, sync, write } from './dom.js';
import { duration } from './format.js';
import { redraw } from './frame.js';
import { createName, drawName } from './names.js';

// The job that was clicked is in the page's address, so that a reload or a link keeps it.
const clickedID = () => new URLSearchParams(location.hash.slice(1)).get('job');
let shownID;

addEventListener('hashchange', redraw);

// choose returns the job to show. Without a click, that is the command's own. Or else the
// shown job stays until it no longer runs and another does.
export function choose({ jobs, ownJob }) {
  const byID = id => jobs.find(job => job.id === id);
  const running = jobs.filter(job => job.state === 'running');
  const job = byID(clickedID()) ?? byID(ownJob) ?? running.find(job => job.id === shownID) ?? running.at(-1)
    ?? jobs.findLast(job => !job.ended) ?? jobs.toSorted((a, b) => a.ended_at - b.ended_at).at(-1);
  shownID = job?.id;
  return job;
}

export const stateOf = job => (job.failed_check ? 'failed check' : job.state);

// shareOf returns how much of a job is done, or undefined if that is not known.
export function shareOf(job) {
  if (job.state === 'succeeded' || job.failed_check) return 1;
  return job.total > 0 ? Math.min(1, Math.max(0, job.done / job.total)) : undefined;
}

export const percent = share => (share === undefined ? '–' : `${Math.floor(100 * share)}%`);

// The jobs that have not ended come first, as they get the cores. The others follow, the latest first.
const rank = job => (job.ended ? 3 : ['running', 'queued', 'paused'].indexOf(job.state));
const inOrder = (a, b) => rank(a) - rank(b) || (a.ended ? b.ended_at - a.ended_at : b.priority - a.priority);

function noteOf(job) {
  if (job.ended) return job.cause ?? '';
  return job.waiting ? `waiting for ${job.waiting}` : '';
}

function createRow(job) {
  const row = html('tr', {},
    html('td', { class: 'col-job' }, html('button', { title: job.id }, createName())),
    html('td', { class: 'col-outcome' }, html('span', { class: 'badge' })),
    ...['user name', 'priority', 'done', 'time', 'note name'].map(column => html('td', { class: `col-${column}` })));
  row.onclick = () => {
    history.replaceState(null, '', job.id === clickedID() ? location.pathname : `#${new URLSearchParams({ job: job.id })}`);
    redraw();
  };
  return row;
}

export function drawJobs({ jobs }) {
  $('#jobs').hidden = jobs.length === 0;
  const counts = ['running', 'queued', 'paused'].map(state => [jobs.filter(job => job.state === state).length, state]);
  write($('#jobs-caption'), counts.filter(([n]) => n > 0).map(count => count.join(' ')).join(' · '));
  sync($('#jobs tbody'), jobs.toSorted(inOrder), createRow, (row, job) => {
    const [id, state, user, priority, done, time, note] = row.children;
    set(row, { class: `${job.state}${job.id === shownID ? ' focus' : ''}` });
    set(id.firstChild, { 'aria-pressed': job.id === shownID });
    drawName(id.firstChild.firstChild, job.id);
    write(state.firstChild, stateOf(job));
    write(user, job.user ?? '');
    write(priority, job.priority);
    write(done, percent(shareOf(job)));
    write(time, duration(job.elapsed_s));
    set(note, { title: noteOf(job) });
    prose(note, noteOf(job));
  });
}
