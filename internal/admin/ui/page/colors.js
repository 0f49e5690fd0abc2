// Gives a node the same colour in every figure, and in both themes.

const first = [
  '#4c8df6', '#2bb5a0', '#f0883e', '#a877f0', '#e5bb3c', '#ec6a9c',
  '#6dbb4f', '#3fb9e0', '#b9805a', '#7078e0', '#a9b53a', '#d9604c',
];

export const neutral = '#8b93a3';

export function colorOf(state, id) {
  const n = state.colors[id];
  if (n === undefined) return neutral;
  // Steps of the golden angle keep any run of neighbours apart.
  return first[n] ?? `oklch(${0.62 + 0.07 * (n % 3)} 0.13 ${Math.round(n * 137.508) % 360})`;
}
