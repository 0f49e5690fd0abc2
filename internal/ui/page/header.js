// Says whether the page is live, and sums the cluster up.

import { $, html, sync, write } from './dom.js';
import { number } from './format.js';

// statusOf returns the page's status, a word for it and an explanation.
function statusOf(state, broken) {
  const asOf = state.at ? ` This is how it was at ${new Date(state.at).toLocaleTimeString()}.` : '';
  if (state.farewell) return ['ended', 'Ended', state.farewell];
  if (broken) return ['lost', 'Disconnected', `The phx that serves this page does not answer.${asOf}`];
  if (state.lost) return ['lost', 'Cluster gone', `No member answers: ${state.lost}.${asOf}`];
  return state.at ? ['live', 'Live', ''] : ['connecting', 'Connecting', ''];
}

export function drawHeader(state, broken) {
  const [status, word, note] = statusOf(state, broken);
  document.body.dataset.status = status;
  document.title = status === 'live' ? 'phx' : `phx · ${word}`;
  write($('#status-word'), word);
  write($('#status-note'), note);

  const members = state.nodes.filter(node => !node.departed);
  const totals = [
    { id: 'node', n: members.length },
    { id: 'worker', n: members.reduce((sum, node) => sum + node.workers, 0) },
    { id: 'link', n: state.links.length },
    { id: 'job', n: state.farewell ? 0 : state.jobs.filter(job => !job.ended).length },
  ];
  sync($('#totals'), totals, () => html('span', {}, html('b', {}), ''), (element, { id, n }) => {
    write(element.firstChild, number(n));
    write(element.lastChild, ` ${id}${n === 1 ? '' : 's'}`);
  });
}
