package cellexec

import (
	"math"
	"time"
)

const (
	// Short handlers are timed together, in samples of about sampleTime and of at most
	// maxSample handlers. To read the clock for each would take as long as they do.
	sampleTime = 20 * time.Microsecond
	maxSample  = 256
	// Handlers count as brief once briefRun of them have passed without a sample of longTime.
	longTime = 250 * time.Microsecond
	briefRun = 16
	// shareWindow is the time over which the waits for other jobs are averaged. It spans many
	// time slices, or the speed would swing with them.
	shareWindow = 2 * time.Second
)

// meter measures the node's speed: its work, over the time for which the job wants its
// cores, whether it gets them or not. So other jobs and other programs slow it down alike.
type meter struct {
	// Of the cores that are wanted, other jobs have withheld, and this one has cores.
	cores, withheld int
	since           time.Time
	// lost is the part of the wanted time that has lately gone to other jobs.
	lost float64

	// These are of the sample under way, which ends after size handlers.
	coreTime, withheldTime time.Duration
	handlers, size         int
	worked                 bool

	brief int // the handlers since the last long sample
}

// trackCores must follow every change in the turns that run or could run.
func (s *session) trackCores() {
	cores := s.turns
	if s.mayStart() && !s.standing.Paused {
		cores += s.startable()
	}
	cores, withheld := min(cores, s.cfg.Workers), 0
	if st := s.standing; st.Wanted > 0 { // in another job's slice all nodes wait alike, whichever has the next message
		had := max(st.Granted, s.turns)
		cores, withheld = min(cores, had), max(st.Wanted-had, 0)
	}
	if m := &s.meter; cores != m.cores || withheld != m.withheld {
		m.advance(s.env.Now())
		m.cores, m.withheld = cores, withheld
	}
}

func (m *meter) advance(now time.Time) {
	passed := now.Sub(m.since)
	m.coreTime += time.Duration(m.cores) * passed
	m.withheldTime += time.Duration(m.withheld) * passed
	m.since = now
}

// wantedTime returns the core time of the sample that ends, and its part of the waits for other jobs.
func (m *meter) wantedTime(workers int) time.Duration {
	if m.coreTime == 0 || m.withheldTime == 0 && m.lost == 0 {
		return m.coreTime
	}
	wanted := (m.coreTime + m.withheldTime).Seconds()
	fade := math.Exp(-wanted / float64(workers) / shareWindow.Seconds())
	m.lost = m.lost*fade + (1-fade)*m.withheldTime.Seconds()/wanted
	return time.Duration(float64(m.coreTime) / (1 - m.lost))
}

// countWork adds the work of a handler to the next report.
func (s *session) countWork(work float64) {
	m := &s.meter
	s.Work, m.worked = s.Work+work, m.worked || work > 0
	if m.handlers++; m.handlers >= m.size {
		s.endSample()
	}
}

func (s *session) endSample() {
	m := &s.meter
	if m.handlers == 0 {
		return
	}
	// Time in which no work got done, such as for loading, says nothing of speed.
	if m.advance(s.env.Now()); m.worked {
		s.Busy += m.wantedTime(s.cfg.Workers)
	}
	if m.brief += m.handlers; m.coreTime >= longTime {
		m.brief = 0
	}
	m.size = min(int(time.Duration(m.handlers)*sampleTime/max(m.coreTime, sampleTime/2)), maxSample)
	m.coreTime, m.withheldTime, m.handlers, m.worked = 0, 0, 0, false
}

// Brief reports whether the job's handlers have lately been short, so that the next is likely to be.
func (w *Worker) Brief() bool { return w.session != nil && w.session.meter.brief >= briefRun }
