// Places nodes on a circle in the order of their names. Unlike a layout by forces, it
// moves only when the members change, and a reload gives the same picture.

import { byName } from './format.js';
import { eased } from './frame.js';

const glideMilliseconds = 600;

let order = '';
let glides = new Map(); // by ID: the angles that a node moves between
let start = -Infinity;

// angles returns each node's present angle by its ID, and whether they are on their way.
export function angles(nodes) {
  const ids = nodes.toSorted(byName).map(node => node.id);
  if (ids.join() !== order) {
    const now = present();
    glides = new Map(ids.map((id, i) => {
      const to = 2 * Math.PI * i / ids.length - Math.PI / 2;
      return [id, { from: now.get(id) ?? to, to }];
    }));
    [order, start] = [ids.join(), now.size > 0 ? performance.now() : -Infinity];
  }
  const moving = eased(start, glideMilliseconds) < 1;
  return { angleOf: present(), moving };
}

function present() {
  const share = eased(start, glideMilliseconds);
  return new Map([...glides].map(([id, { from, to }]) => [id, from + (to - from) * share]));
}
