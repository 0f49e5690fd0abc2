// Draws the page at most once a frame, and not at all in a hidden tab.

let draw;
let requested = 0;

export function drawWith(drawPage) {
  draw = drawPage;
}

export function redraw() {
  requested ||= requestAnimationFrame(() => {
    requested = 0;
    draw();
  });
}

const stillness = matchMedia('(prefers-reduced-motion: reduce)');

// eased returns how far a movement has come that began at start, from 0 to 1.
export function eased(start, milliseconds) {
  const share = stillness.matches ? 1 : Math.min(1, (performance.now() - start) / milliseconds);
  return 1 - (1 - share) ** 3;
}
