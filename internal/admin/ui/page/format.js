// Turns numbers and names into short text.

const round = x => String(Number(x.toPrecision(3)));

function scale(x, base, prefixes) {
  let i = 0;
  for (; x >= 999.5 && i < prefixes.length - 1; i++) x /= base;
  return [x, prefixes[i]];
}

const decimal = x => scale(x, 1000, ['', 'k', 'M', 'G', 'T', 'P', 'E']);

// tick is a number on an axis: 12G.
export function tick(x) {
  const [scaled, prefix] = decimal(x);
  return round(scaled) + prefix;
}

// rate keeps its width while it changes: 12.0 GFLOP/s, or 1.50k tasks/s.
export function rate(x, unit) {
  const [scaled, prefix] = decimal(x);
  const digits = scaled === 0 ? '0' : scaled.toPrecision(3);
  return /^[A-Z]/.test(unit) ? `${digits} ${prefix}${unit}/s` : `${digits}${prefix} ${unit}/s`;
}

export function bytes(x) {
  const [scaled, prefix] = scale(x, 1024, ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi']);
  return `${scaled.toFixed(prefix && scaled < 9.95 ? 1 : 0)} ${prefix}B`;
}

export function micros(x) {
  const [scaled, unit] = scale(x, 1000, ['µs', 'ms', 's']);
  return `${scaled.toFixed(x >= 1000 && scaled < 9.95 ? 1 : 0)} ${unit}`;
}

export function duration(seconds) {
  const s = Math.round(seconds);
  const pad = x => String(Math.floor(x)).padStart(2, '0');
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)}:${pad(s % 60)}`;
  return `${Math.floor(s / 3600)}:${pad(s / 60 % 60)}:${pad(s % 60)}`;
}

export const number = n => n.toLocaleString('en');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

// shorten drops the middle of a name, as those of a cluster often differ only at the end.
export function shorten(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  const head = Math.floor((most - 1) / 2);
  return [...letters.slice(0, head), '…', ...letters.slice(head + 1 - most)].join('');
}

// compare puts node-2 before node-10.
export const { compare } = new Intl.Collator('en', { numeric: true });

// isProgram tells a program's process from the node that runs it, whose name it has.
export const isProgram = node => node.role === 'child';

export const byName = (a, b) => compare(a.name, b.name) || isProgram(a) - isProgram(b) || compare(a.id, b.id);
