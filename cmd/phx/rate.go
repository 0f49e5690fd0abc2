package main

import "time"

const (
	// rateWindow is long enough to steady the rate, and short enough to show
	// a node's arrival in it.
	rateWindow = 2 * time.Second
	// Work counts when its handler ends, so long handlers get it done in steps. The
	// window is then as long as stepsInWindow of those.
	stepsInWindow = 3
	// maxSteps bounds those that are kept. At ten a second, they last for minutes.
	maxSteps = 2048
)

// rateMeter measures how fast a count rises. The zero rateMeter is ready.
type rateMeter struct {
	// steps has the moments within the window at which the count rose, and one before.
	steps []step
	// pause is the longest time between two steps that the count has not made up for by
	// rising for as long since.
	pause time.Duration
}

type step struct {
	at    time.Time
	count float64
}

func (m *rateMeter) note(now time.Time, count float64) {
	if len(m.steps) > 0 && count <= m.last().count {
		return
	}
	m.steps, m.pause = append(m.steps, step{now, count}), 0
	for i, s := range m.steps[1:] {
		if pause := s.at.Sub(m.steps[i].at); pause > now.Sub(s.at) {
			m.pause = max(m.pause, pause)
		}
	}
	for len(m.steps) > maxSteps || len(m.steps) > 2 && now.Sub(m.steps[1].at) >= m.window() {
		m.steps = m.steps[1:]
	}
}

func (m *rateMeter) last() step { return m.steps[len(m.steps)-1] }

func (m *rateMeter) window() time.Duration { return max(rateWindow, stepsInWindow*m.pause) }

// hasRisen reports whether the count has risen at all.
func (m *rateMeter) hasRisen() bool { return len(m.steps) > 1 }

// rate returns the rise a second, or 0 if the count stands still. underWay is the time
// that has gone into the next step.
func (m *rateMeter) rate(now time.Time) (perSecond float64, underWay time.Duration) {
	if !m.hasRisen() {
		return 0, 0
	}
	first, last := m.steps[0], m.last()
	underWay = min(now.Sub(last.at), m.pause)
	span := now.Sub(first.at) - underWay // which grows once the next step is late
	if span <= 0 || now.Sub(last.at) >= m.window() {
		return 0, 0
	}
	return (last.count - first.count) / span.Seconds(), underWay
}
