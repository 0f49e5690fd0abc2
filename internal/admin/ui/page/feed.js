// Receives the server's states.

export const emptyState = { nodes: [], links: [], relays: [], jobs: [], colors: {} };

// patience is about twice the longest time between two states of a cluster that answers.
const patience = state => 2500 + 10 * state.nodes.length;

// subscribe calls onState with each state. It calls onTrouble with "late" if the next is
// overdue, and with "broken" if the server cannot be reached. The browser goes on trying,
// so the page follows a server that comes back.
export function subscribe(onState, onTrouble) {
  const source = new EventSource('events');
  let overdue;
  let jobs = new Map(); // by ID, as in the last state that was whole
  source.onmessage = event => {
    const state = { ...emptyState, ...JSON.parse(event.data) };
    if (state.abridged) state.jobs = state.jobs.map(job => (job.ended && jobs.get(job.id)) || job);
    else jobs = new Map(state.jobs.map(job => [job.id, job]));
    clearTimeout(overdue);
    overdue = setTimeout(onTrouble, patience(state), 'late');
    onState(state);
  };
  source.onerror = () => {
    clearTimeout(overdue);
    onTrouble('broken');
  };
}
