package sim

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
)

func TestSharingSeeds(t *testing.T) {
	t.Parallel()
	var trace io.Writer
	count := *seeds / 10
	if *steps {
		trace, count = os.Stdout, 1
	}
	reached := map[string]bool{}
	for seed := *first; seed < *first+count; seed++ {
		w := drawScenario(seed, trace, func(w *world) workload { return newSharingLoad(w) })
		if err := w.play(); err != nil {
			t.Errorf("%v\nreplay: go test ./internal/sim -run TestSharingSeeds -steps -seed %d", err, seed)
		}
		for situation := range w.reached {
			reached[situation] = true
		}
	}
	for _, situation := range []string{
		"common slice", "reservation refused", "child killed on a core", "core of a stopped child handed on", "child went on without its host",
	} {
		if !reached[situation] && count >= defaultSeeds/10 {
			t.Errorf("no seed reached: %s", situation)
		}
	}
}

func TestSabotageOfSharingIsCaught(t *testing.T) {
	t.Parallel()
	for words, lie := range map[string]func(*arbiter.Request){
		"handlers on": func(r *arbiter.Request) { r.Cores.Running, r.Cores.Kept = 0, 0 },
		"has granted": func(r *arbiter.Request) { r.Memory.Allowed, r.Memory.Asked = 0, 0 },
	} {
		err := drawScenario(1, nil, func(w *world) workload {
			s := newSharingLoad(w)
			s.onRequest = lie
			return s
		}).play()
		if v, ok := errors.AsType[*violationError](err); !ok || v.broken != fairShares || !strings.Contains(v.detail, words) {
			t.Errorf("got %v, want a violation with %q", err, words)
		}
	}
}

// onHosts runs f on a fast network of hosts with one core each, and sees its jobs to their end.
func onHosts(t *testing.T, hosts int, f func(s *sharingLoad)) {
	t.Helper()
	w := newWorld(network{seed: *first + 1, shape: mesh, latency: 100 * time.Microsecond})
	s := newSharingLoad(w)
	w.load, w.harsh, s.cores = s, true, 1
	if err := w.try(func() {
		for range hosts {
			w.addHost()
		}
		w.await(progressLimit, w.pendingMembership)
		w.pass(time.Second)
		if *steps {
			w.trace = os.Stdout
		}
		f(s)
		for _, j := range s.jobs {
			for _, c := range j.children {
				c.end()
			}
		}
		s.finish()
	}); err != nil {
		t.Fatal(err)
	}
}

const endless = 1 << 30

// fineGrained returns a job like conjugate gradients, which waits for its peers after each short task.
func fineGrained(terms job.Terms) *sharedJob {
	return &sharedJob{terms: terms, steps: endless, width: 1, taskTime: 400 * time.Microsecond, coupled: true}
}

// independent returns a job that always has work.
func independent(taskTime time.Duration) *sharedJob {
	return &sharedJob{steps: endless, width: 1, taskTime: taskTime}
}

// rates lets time pass, and returns the tasks that each job has done in a second of it.
func (s *sharingLoad) rates(d time.Duration, jobs ...*sharedJob) []float64 {
	for _, j := range jobs {
		j.tasks = 0
	}
	s.pass(d)
	var rates []float64
	for _, j := range jobs {
		rates = append(rates, float64(j.tasks)/d.Seconds())
	}
	return rates
}

// soloRate is the rate of a job while it is alone.
func (s *sharingLoad) soloRate(j *sharedJob) float64 {
	s.pass(10 * time.Millisecond)
	return s.rates(time.Second, j)[0]
}

// wantShares checks that each job runs at its share of a rate, or at most 4% less.
func wantShares(t *testing.T, rates []float64, full float64, shares ...float64) {
	t.Helper()
	for i, rate := range rates {
		if rate < 0.96*shares[i]*full {
			t.Errorf("job %d runs at %.3f of the full rate, want %.3f", i+1, rate/full, shares[i])
		}
	}
}

func TestAJobThatIsAloneAsksOnlyAtItsStart(t *testing.T) {
	t.Parallel()
	onHosts(t, 2, func(s *sharingLoad) {
		j := s.startJob(fineGrained(job.Terms{}), s.living...)
		s.pass(time.Second)
		before := s.activity
		if rate := s.rates(2*time.Second, j)[0]; rate == 0 || s.activity != before {
			t.Errorf("%.0f tasks a second have taken %d ticks and messages", rate, s.activity-before)
		}
	})
}

func TestCommonSlicesKeepFineGrainedJobsFast(t *testing.T) {
	t.Parallel()
	onHosts(t, 4, func(s *sharingLoad) {
		a := s.startJob(fineGrained(job.Terms{}), s.living...)
		solo := s.soloRate(a)
		b := s.startJob(fineGrained(job.Terms{}), s.living...)
		s.pass(time.Second)
		wantShares(t, s.rates(15*time.Second, a, b), solo, 0.5, 0.5)

		leader := leaderOf(s.living[0])
		leader.kill(false)
		s.await(progressLimit, s.pendingMembership)
		s.pass(time.Second)
		wantShares(t, s.rates(15*time.Second, a, b), solo*3/4, 0.5, 0.5)
	})
}

func TestJobsOnDifferentHostsShareASlice(t *testing.T) {
	t.Parallel()
	onHosts(t, 4, func(s *sharingLoad) {
		wide := s.startJob(fineGrained(job.Terms{}), s.living...)
		solo := s.soloRate(wide)
		left, right := s.startJob(fineGrained(job.Terms{}), s.living[:2]...), s.startJob(fineGrained(job.Terms{}), s.living[2:]...)
		s.pass(time.Second)
		wantShares(t, s.rates(6*time.Second, wide, left, right), solo, 0.5, 0.25, 0.25)
	})
}

func TestWithoutGangsNoSliceIsCommon(t *testing.T) {
	t.Parallel()
	onHosts(t, 2, func(s *sharingLoad) {
		a, b := s.startJob(fineGrained(job.Terms{NoGang: true}), s.living...), s.startJob(fineGrained(job.Terms{NoGang: true}), s.living...)
		if rates := s.rates(3*time.Second, a, b); min(rates[0], rates[1]) < max(rates[0], rates[1])/2 || s.reached["common slice"] {
			t.Errorf("the rates are %.0f, and the run has reached %v", rates, s.reached)
		}
	})
}

func TestAHigherPriorityGetsItsSoloSpeed(t *testing.T) {
	t.Parallel()
	for _, taskTime := range []time.Duration{time.Millisecond, 30 * time.Millisecond, 250 * time.Millisecond} {
		onHosts(t, 4, func(s *sharingLoad) {
			high := s.startJob(fineGrained(job.Terms{Priority: 1}), s.living...)
			solo := s.soloRate(high)
			high.setPaused(true)
			for _, n := range s.living { // so that their handlers end at different times
				s.startJob(independent(taskTime), n)
				s.pass(taskTime / 4)
			}
			high.setPaused(false)
			s.pass(time.Second)
			wantShares(t, s.rates(time.Second, high), solo, 1)
		})
	}
}

func TestLongHandlersGetNoMoreThanTheirShare(t *testing.T) {
	t.Parallel()
	onHosts(t, 1, func(s *sharingLoad) {
		long, short := s.startJob(independent(time.Second), s.living...), s.startJob(independent(5*time.Millisecond), s.living...)
		rates := s.rates(time.Minute, long, short)
		wantShares(t, []float64{rates[0], rates[1] / 200}, 1, 0.5, 0.5)
	})
}

// A sweep's core is idle between two tasks, while its driver sends the next.
func TestASweepOfLongTasksLeavesAnotherItsShare(t *testing.T) {
	t.Parallel()
	for _, gap := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		onHosts(t, 1, func(s *sharingLoad) {
			sweep := func(taskTime time.Duration) *sharedJob {
				return s.startJob(&sharedJob{terms: job.Terms{NoGang: true}, steps: endless, width: 1, taskTime: taskTime, gap: gap}, s.living...)
			}
			rates := s.rates(3*time.Minute, sweep(3*time.Second), sweep(130*time.Millisecond))
			wantShares(t, []float64{rates[0] * 3, rates[1] * 0.13}, 1, 0.5, 0.48)
		})
	}
}

func TestAJobThatMostlyWaitsLeavesItsCoreToAnother(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		priority      int
		gap, taskTime time.Duration
	}{{0, time.Hour, time.Millisecond}, {0, time.Hour, 300 * time.Millisecond}, {0, 30 * time.Millisecond, 20 * time.Millisecond}, {1, 50 * time.Millisecond, 40 * time.Millisecond}} {
		onHosts(t, 1, func(s *sharingLoad) {
			s.startJob(&sharedJob{terms: job.Terms{Priority: tc.priority}, steps: endless, width: 1, taskTime: 100 * time.Microsecond, gap: tc.gap}, s.living...)
			busy := s.startJob(independent(tc.taskTime), s.living...)
			if used := s.rates(30*time.Second, busy)[0] * tc.taskTime.Seconds(); used < 0.85 {
				t.Errorf("with %+v, the busy job has %.2f of the core", tc, used)
			}
		})
	}
}

func TestAChildThatIsStoppedOrKilledLosesItsCore(t *testing.T) {
	t.Parallel()
	onHosts(t, 1, func(s *sharingLoad) {
		high := independent(time.Millisecond)
		high.terms.Priority = 1
		s.startJob(high, s.living...)
		low := s.startJob(independent(time.Millisecond), s.living...)
		s.pass(time.Second)
		high.children[0].stopFor(10 * time.Second)
		s.pass(4 * time.Second)
		wantShares(t, s.rates(6*time.Second, low), 1000, 1)
		s.pass(10 * time.Millisecond)
		wantShares(t, s.rates(time.Second, high), 1000, 1)
		high.children[0].end()
		wantShares(t, s.rates(time.Second, low), 1000, 1)
	})
}

func TestAChildGoesOnWithoutAHostThatIsStopped(t *testing.T) {
	t.Parallel()
	onHosts(t, 1, func(s *sharingLoad) {
		s.stopFor(s.living[0], 10*time.Second)
		j := s.startJob(independent(time.Millisecond), s.living...)
		s.pass(4 * time.Second)
		wantShares(t, s.rates(10*time.Second, j), 1000, 1)
	})
}
