//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/admin/control"
)

// luResult is what `phx run lu --json` promises.
type luResult struct {
	N                         int
	Seconds, GFLOPS, Residual float64
	RCond                     float64
	Passed                    bool
	Digest, Kernel            string
	Moves, Recoveries         int
	Checkpoints               int
	Resumed                   bool
	Nodes                     []nodeResult
}

type nodeResult struct {
	Name         string
	Tasks        int64
	Work         float64
	BytesIn      int64 `json:"bytes_in"`
	Left, Failed bool
}

// job is a `phx run lu`.
type job struct{ *process }

// solveAlone runs a job that is its own cluster.
func (u *user) solveAlone(flags string, extra ...string) job {
	u.t.Helper()
	return job{u.phx("run lu --json "+flags, extra...)}
}

// solve drives a job on the seed's cluster.
func (u *user) solve(seed *node, flags string, extra ...string) job {
	u.t.Helper()
	return u.solveAlone("--seed "+seed.Addr+" --listen "+loopback+" "+flags, extra...)
}

// result lets the job run at full speed, and demands a verified solution.
func (j job) result() luResult {
	j.t.Helper()
	j.releaseBrake()
	r := decode[luResult](j.computes())
	if !r.Passed || r.Residual >= 16 || r.Digest == "" {
		j.t.Fatalf("%v gave %+v", j, r)
	}
	return r
}

// passes also demands that the job needed no recovery.
func (j job) passes() luResult {
	j.t.Helper()
	r := j.result()
	if r.Recoveries != 0 {
		j.t.Fatalf("%v gave %+v", j, r)
	}
	return r
}

// seed returns the address in the join line of a job that is its own cluster.
func (j job) seed() string {
	j.t.Helper()
	line := regexp.MustCompile(`phx join --seed (\S+)\n`)
	return line.FindStringSubmatch(j.await(&j.stderr, "phx join --seed"))[1]
}

// unanswered is what a status has a job wait for when its driver is slow to answer.
// It then has no figures.
const unanswered = "an answer from its driver"

// until returns the cluster's only job once it satisfies done. The job must
// still be running then, so what a test does next falls in mid-run.
func (j job) until(o observer, what string, done func(control.Job) bool) control.Job {
	j.t.Helper()
	return o.until(what, func(s control.Status) bool {
		if !j.running() {
			j.t.Fatalf("the job ended before %s", what)
		}
		return len(s.Jobs) == 1 && s.Jobs[0].Waiting != unanswered && done(s.Jobs[0])
	}).Jobs[0]
}

// hasBegun returns once the driver has counted the nodes that the job starts with.
// It tells only of later ones as having joined.
func (j job) hasBegun() {
	j.t.Helper()
	j.says(" runs on ")
}

// reaches waits for that share of the work to be done.
func (j job) reaches(o observer, progress float64) control.Job {
	j.t.Helper()
	what := fmt.Sprintf("%.0f%% of the work", 100*progress)
	return j.until(o, what, func(job control.Job) bool { return job.Progress >= progress })
}

// worksOn waits until each of the nodes has cells and has got work done.
func (j job) worksOn(o observer, nodes ...*node) control.Job {
	j.t.Helper()
	return j.until(o, "work on "+nodes[0].Name, func(job control.Job) bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			part := partOf(job, n.Name)
			return part.Cells == 0 || part.Work == 0
		})
	})
}

func partOf(job control.Job, name string) control.JobNode {
	for _, n := range job.Nodes {
		if n.Name == name {
			return n
		}
	}
	return control.JobNode{}
}

func (r luResult) node(name string) nodeResult {
	for _, n := range r.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nodeResult{}
}

// survives demands the undisturbed digest after a recovery, and that just the
// victims are listed as failed.
func (j job) survives(want longJob, victims ...*node) luResult {
	j.t.Helper()
	r := j.result()
	j.t.Logf("the driver saw:\n%s", &j.stderr)
	if r.Digest != want.digest || r.Recoveries == 0 {
		j.t.Errorf("digest %s after %d recoveries, but an undisturbed run gives %s", r.Digest, r.Recoveries, want.digest)
	}
	for _, part := range r.Nodes {
		victim := slices.ContainsFunc(victims, func(n *node) bool { return n.Name == part.Name })
		if part.Failed != victim || part.Failed && part.Left {
			j.t.Errorf("%+v, want failed to be %v", part, victim)
		}
	}
	return r
}

// waitsFor returns once the job says that it waits, in words that include phrase.
func (j job) waitsFor(o observer, phrase string) {
	j.t.Helper()
	j.until(o, fmt.Sprintf("a wait with %q", phrase), func(job control.Job) bool { return strings.Contains(job.Waiting, phrase) })
}

// endsUndisturbed demands the undisturbed digest, and that the leavers worked
// on the job and handed their cells over before its end.
func (j job) endsUndisturbed(want longJob, leavers ...*node) luResult {
	j.t.Helper()
	r := j.passes()
	j.t.Logf("the driver saw:\n%s", &j.stderr)
	if r.Digest != want.digest {
		j.t.Errorf("digest %s, but an undisturbed run gives %s", r.Digest, want.digest)
	}
	for _, n := range leavers {
		if part := r.node(n.Name); !part.Left || part.Tasks == 0 {
			j.t.Errorf("%s did not work and then leave in mid-run: %+v", n.Name, part)
		}
	}
	return r
}
