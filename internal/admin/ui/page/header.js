// Says whether the page is live, and sums the cluster up.

import { $, html, prose, sync, write } from './dom.js';
import { isProgram, number } from './format.js';

// statusOf returns the page's status, a word for it and an explanation. feed is
// fresh, late or broken.
function statusOf(state, feed) {
  const asOf = state.at ? ` This is how it was at ${new Date(state.at).toLocaleTimeString()}.` : '';
  if (state.endMessage) return ['ended', 'Ended', state.endMessage];
  if (feed === 'broken') return ['lost', 'Disconnected', `The phx that serves this page does not answer.${asOf}`];
  if (state.lost) return ['lost', 'Cluster gone', `${asOf} Since then: ${state.lost}.`];
  if (feed === 'late') return ['late', 'Waiting', `The cluster is slow to answer.${asOf}`];
  return state.at ? ['live', 'Live', ''] : ['connecting', 'Connecting', ''];
}

export function drawHeader(state, feed) {
  const [status, word, note] = statusOf(state, feed);
  document.body.dataset.status = status;
  document.title = status === 'live' ? 'phx' : `phx · ${word}`;
  write($('#status-word'), word);
  prose($('#status-note'), note);

  const members = state.nodes.filter(node => !node.departed && !isProgram(node));
  const totals = [
    { id: 'node', n: members.length },
    { id: 'worker', n: members.reduce((sum, node) => sum + node.workers, 0) },
    { id: 'link', n: state.links.length },
    { id: 'job', n: state.endMessage ? 0 : state.jobs.filter(job => !job.ended).length },
  ];
  sync($('#totals'), totals, () => html('span', {}, html('b', {}), ''), (element, { id, n }) => {
    write(element.firstChild, number(n));
    write(element.lastChild, ` ${id}${n === 1 ? '' : 's'}`);
  });
}
