// Keeps the node that all figures point out: the one under the pointer, or else the
// one that was picked by a click or a key.

import { redraw } from './frame.js';

let hovered = null;
let pinned = null;

export const focused = () => hovered ?? pinned;

export const isPinned = id => id === pinned;

// forget lets go of a node that is no longer shown.
export function forget(isShown) {
  if (!isShown(hovered)) hovered = null;
  if (!isShown(pinned)) pinned = null;
}

const closestID = event => event.target.closest('[data-id]')?.dataset.id;

// follow has the pointer choose nodes within element. nodeAt finds an event's node.
export function follow(element, nodeAt = closestID) {
  const hover = id => {
    if (id === hovered) return;
    hovered = id;
    redraw();
  };
  element.addEventListener('pointermove', event => hover(nodeAt(event) ?? null));
  element.addEventListener('pointerleave', () => hover(null));
  element.addEventListener('click', event => {
    const id = nodeAt(event) ?? null;
    pinned = id === pinned ? null : id;
    redraw();
  });
}

addEventListener('keydown', event => {
  if (event.key !== 'Escape') return;
  hovered = pinned = null;
  redraw();
});
