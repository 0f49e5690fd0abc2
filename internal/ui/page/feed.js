// Receives the server's states.

export const emptyState = { nodes: [], links: [], relays: [], jobs: [], colors: {} };

// subscribe calls onState with each state, and onBreak when the server cannot be
// reached. The browser goes on trying, so the page follows a server that comes back.
export function subscribe(onState, onBreak) {
  const source = new EventSource('events');
  source.onmessage = event => onState({ ...emptyState, ...JSON.parse(event.data) });
  source.onerror = onBreak;
}
