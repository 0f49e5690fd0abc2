// Makes rates of a job's running totals.

// A rate is taken over about this many seconds, as nodes report their work in bursts.
const span = 2;

// measureOf returns the best total that a job has, and its unit.
function measureOf(job, last) {
  if (job.unit || last?.work > 0) return ['work', job.unit || 'units'];
  return job.program && !job.nodes?.length ? ['sent', 'B'] : ['tasks', 'tasks'];
}

// curveOf returns a job's rate at each sample, in total and by node if those are few.
export function curveOf(job) {
  const samples = job.samples ?? [];
  const last = samples.at(-1);
  const [measure, unit] = measureOf(job, last);
  const countsWork = measure === 'work';
  const banded = countsWork && Boolean(last?.bands);

  // around returns the rates over the samples within reach of one, or at least its neighbours.
  const around = (i, reach) => {
    let [from, to] = [Math.max(0, i - 1), Math.min(samples.length - 1, i + 1)];
    while (samples[i].t - samples[from - 1]?.t <= reach) from--;
    while (samples[to + 1]?.t - samples[i].t <= reach) to++;
    const [a, b] = [samples[from], samples[to]];
    const perSecond = (before = 0, after = 0) => (b.t > a.t ? (after - before) / (b.t - a.t) : 0);
    return {
      t: samples[i].t,
      total: perSecond(a[measure], b[measure]),
      bands: banded ? job.nodes.map((_, n) => perSecond(a.bands?.[n], b.bands?.[n])) : [],
    };
  };
  const recent = reach => (last ? around(samples.length - 1, reach).total : 0);
  return {
    points: samples.map((_, i) => around(i, 0.55 * span)),
    now: recent(1.1 * span),
    mean: recent(Infinity),
    unit,
    banded,
    countsWork,
    ofMessages: measure === 'sent',
  };
}
