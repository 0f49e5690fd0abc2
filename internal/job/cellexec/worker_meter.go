package cellexec

import "time"

const (
	// Short handlers are timed together, in samples of about sampleTime and of at most
	// maxSample handlers. To read the clock for each would take as long as they do.
	sampleTime = 20 * time.Microsecond
	maxSample  = 256
	// Handlers count as brief once briefRun of them have passed without a sample of longTime.
	longTime = 250 * time.Microsecond
	briefRun = 16
)

// meter measures the node's speed: its work, over the time for which the job wants its
// cores, whether it gets them or not. So other jobs and other programs slow it down alike.
type meter struct {
	cores int // that are wanted
	since time.Time

	// These are of the sample under way, which ends after size handlers.
	coreTime       time.Duration
	handlers, size int
	worked         bool

	brief int // the handlers since the last long sample
}

// trackCores must follow every change in the turns that run or could run.
func (s *session) trackCores() {
	cores := s.turns
	if s.mayStart() && !s.standing.Paused {
		cores += len(s.ready)
	}
	// In another job's time slice, all nodes wait alike, whichever has the next message.
	if cores = min(max(cores, s.standing.Waiting), s.cfg.Workers); cores != s.meter.cores {
		s.meter.advance(s.env.Now())
		s.meter.cores = cores
	}
}

func (m *meter) advance(now time.Time) {
	m.coreTime, m.since = m.coreTime+time.Duration(m.cores)*now.Sub(m.since), now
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
		s.Busy += m.coreTime
	}
	if m.brief += m.handlers; m.coreTime >= longTime {
		m.brief = 0
	}
	m.size = min(int(time.Duration(m.handlers)*sampleTime/max(m.coreTime, sampleTime/2)), maxSample)
	m.coreTime, m.handlers, m.worked = 0, 0, false
}

// Brief reports whether the job's handlers have lately been short, so that the next is likely to be.
func (w *Worker) Brief() bool { return w.session != nil && w.session.meter.brief >= briefRun }
