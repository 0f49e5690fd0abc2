package checkpoint

import (
	"math"
	"time"

	"github.com/phx-grid/phx/internal/job"
)

const (
	// By default, the time between checkpoints is intervalFactor times their cost,
	// and at least calmInterval. Crashes can shorten it, down to minInterval.
	intervalFactor = 25
	calmInterval   = 30 * time.Second
	minInterval    = time.Second
	// These bound the work at risk, whatever checkpoints cost. The first comes
	// sooner, since its cost is only a guess.
	maxFirstInterval = 5 * time.Minute
	maxInterval      = 30 * time.Minute
	// assumedRate, in bytes a second, gives the cost until one has been measured.
	assumedRate = 200e6
	// The cost of a checkpoint below minTimedVolume is that of its round trips.
	minTimedVolume = 8 << 20
)

// Schedule decides when a job's next checkpoint is due.
type Schedule struct {
	Env *job.Env
	// Every is the interval that the user asked for: 0 for the default, or negative for never.
	Every time.Duration
	// Copies is how many hosts each write a checkpoint again once it is on the driver's disk.
	// No cell waits for them, but each takes about as long, and from the job's cores.
	Copies int
	// Destination returns where a checkpoint would go now.
	Destination func() Destination
	// Recoveries counts all of the job's, and Rollbacks those since the last checkpoint.
	Taken, Recoveries, Rollbacks int

	first, last, next time.Time // the first and the last Restart, and the interval's end
	// These describe the last checkpoint.
	cost   time.Duration
	volume int64
	onDisk bool
	// uploadCost is what the last write in the background has cost the job.
	uploadCost time.Duration
}

// Due reports whether to take a checkpoint now. changed reports whether anything
// has run since the last. After a recovery one is due even if nothing has, since only a
// checkpoint clears Rollbacks, and an idle job must outlast any number of crashes.
func (s *Schedule) Due(changed func() bool) bool {
	if s.Every < 0 || !s.Env.Passed(s.next) || s.Rollbacks == 0 && !changed() {
		return false
	}
	s.next = s.last.Add(s.interval()) // the cells may have grown, and the cost with them
	return s.Env.Passed(s.next)
}

// Restart counts the time to the next checkpoint from now.
func (s *Schedule) Restart() {
	if s.last = s.Env.Now(); s.first.IsZero() {
		s.first = s.last
	}
	s.next = s.last.Add(s.interval())
}

// Completed records a checkpoint, and restarts the interval. The time that it waited
// for handlers is no cost, as the other cells ran on, but it may have hidden the copying.
func (s *Schedule) Completed(volume int64, onDisk bool, took, waited time.Duration) {
	copying := time.Duration(min(float64(volume)/assumedRate, took.Seconds()) * float64(time.Second))
	s.cost, s.volume, s.onDisk = max(took-waited, copying), volume, onDisk
	s.Taken, s.Rollbacks = s.Taken+1, 0
	s.Restart()
}

// Uploaded records how long the driver was busy with a write in the background. No cell
// waits for that, but it and the senders' like effort may come out of the job's cores.
func (s *Schedule) Uploaded(busy time.Duration, cores int) {
	s.uploadCost = 2 * busy / time.Duration(max(cores, 1))
}

func (s *Schedule) interval() time.Duration {
	if s.Every != 0 {
		return s.Every
	}
	cost := s.expectedCost()*float64(1+s.Copies) + s.uploadCost.Seconds()
	interval := max(calmInterval.Seconds(), intervalFactor*cost)
	if s.Recoveries > 0 {
		// This is Young's interval, which weighs the cost against the work that
		// crashes undo. It is halved for each time that it was not reached.
		betweenCrashes := s.Env.Now().Sub(s.first).Seconds() / float64(s.Recoveries)
		young := math.Ldexp(math.Sqrt(2*cost*betweenCrashes), -max(s.Rollbacks-1, 0))
		interval = min(interval, max(young, minInterval.Seconds()))
	}
	limit := maxInterval
	if s.Taken == 0 {
		limit = maxFirstInterval
	}
	return time.Duration(min(interval, limit.Seconds()) * float64(time.Second))
}

// expectedCost returns the seconds that a checkpoint would take now.
func (s *Schedule) expectedCost() float64 {
	to := s.Destination()
	if s.Taken == 0 || to.Disk != s.onDisk {
		return max(s.cost.Seconds(), float64(to.Volume)/assumedRate)
	}
	return s.cost.Seconds() * max(1, float64(to.Volume)/float64(max(s.volume, minTimedVolume)))
}
