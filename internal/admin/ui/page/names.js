// Shows names so that they can be told apart, however long they are, and even if they are equal.

import { html, write } from './dom.js';
import { isProgram, shorten } from './format.js';

// The end of a name stays in sight, as those of a cluster often differ only there.
const tailLetters = 8;

export const createName = () => html('span', { class: 'name split' }, html('span', {}), html('span', {}));

export function drawName(element, name) {
  const letters = [...name];
  write(element.firstChild, letters.slice(0, -tailLetters).join(''));
  write(element.lastChild, letters.slice(-tailLetters).join(''));
}

// tagger returns a function that gives the start of a node's ID if another of the nodes
// looks the same in so many letters, and otherwise ''.
export function tagger(nodes, letters = 2 * tailLetters) {
  const look = node => `${isProgram(node)} ${shorten(node.name, letters)}`;
  const counts = new Map();
  for (const node of nodes) counts.set(look(node), (counts.get(look(node)) ?? 0) + 1);
  return node => (counts.get(look(node)) > 1 ? node.id.slice(0, 8) : '');
}
