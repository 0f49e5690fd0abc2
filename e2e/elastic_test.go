//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

// It is not parallel: it runs at full speed, and counts on nodes being about equally fast.
func TestGrowsAndShrinks(t *testing.T) {
	want, u := sizeLargeJob(t), newUser(t)
	founder := u.start("founder")
	o := founder.observer()
	j := u.solve(founder, want.flags)
	j.hasBegun()
	j.reaches(o, 0.02)

	joiners := u.joinAll(founder, "b", "c", "d")
	before := j.worksOn(o, joiners...)
	after := j.reaches(o, before.Progress+0.25)
	terminate(founder, joiners[0])

	var total float64
	for _, n := range after.Nodes {
		total += n.Work - partOf(before, n.Name).Work
	}
	for _, n := range joiners {
		if share := (partOf(after, n.Name).Work - partOf(before, n.Name).Work) / total; share < 0.125 {
			t.Errorf("%s did %.0f%% of the work of four nodes, want about 25%%", n.Name, 100*share)
		}
	}
	if r := j.endsUndisturbed(want, founder, joiners[0]); r.Moves == 0 || len(r.Nodes) != 4 {
		t.Errorf("%d moves among %+v", r.Moves, r.Nodes)
	}
	for _, news := range []string{"+ c joined", "- founder left"} {
		if !strings.Contains(j.stderr.String(), news) {
			t.Errorf("the driver never said %q", news)
		}
	}
	joiners[1].observer().idleWith("c", "d")
}

func TestSevenOfEightLeaveAtOnce(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	// The usual brake holds each worker, and eight would be through in four seconds.
	u.env = append(u.env, brakeFor(t, want.work()/4))
	founder := u.start("founder")
	leavers := append(u.joinAll(founder, "b", "c", "d", "e", "f", "g"), founder)
	o := u.join(founder, "last").observer()
	j := u.solve(founder, want.flags+" --min-nodes 8")
	j.worksOn(o, leavers...)
	terminate(leavers...)
	j.endsUndisturbed(want, leavers...)
	o.idleWith("last")
}

func TestEveryNodeIsReplacedInTurn(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	founder := u.start("old1")
	old := []*node{founder, u.join(founder, "old2")}
	j := u.solve(founder, want.flags+" --min-nodes 2")
	j.worksOn(founder.observer(), old...)
	for i, leaver := range old {
		fresh := u.join(leaver, fmt.Sprint("new", i+1))
		j.worksOn(fresh.observer(), fresh)
		terminate(leaver)
	}
	j.endsUndisturbed(want, old...)
}

func TestJoinerStaysWithinItsMemory(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	founder := u.start("big")
	o := founder.observer()
	j := u.solve(founder, want.flags)
	cells := partOf(j.reaches(o, 0.02), "big").Cells

	// By its workers alone, it would take nearly all of the matrix. The right-hand
	// side's two cells weigh next to nothing.
	const share, lightCells = 0.6, 2
	small := u.join(founder, "small", "--workers", "32", "--memory", want.memoryForCells(t, share))
	j.worksOn(o, small)
	j.until(o, "half of the work", func(job control.Job) bool {
		if has := partOf(job, "small").Cells; float64(has-lightCells) > share*float64(cells) {
			t.Fatalf("small has %d of %d cells, with memory for %.0f%% of the matrix", has, cells, 100*share)
		}
		return job.Progress > 0.5
	})
	j.endsUndisturbed(want)
}

func TestNoBalanceGivesJoinersNothing(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j := u.solveAlone(want.flags + " --no-balance --workers 1")
	seed := &node{Addr: j.seed()}
	o := u.observe(seed.Addr)
	j.reaches(o, 0.01)
	u.join(seed, "late")
	joinedAt := j.reaches(o, 0).Progress
	if late := partOf(j.reaches(o, joinedAt+0.2), "late"); late.Cells > 0 {
		t.Errorf("the joiner was given work: %+v", late)
	}
}

func TestSeveralJobsAtOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	systems := []string{"--n 2000 --rand 1", "--n 1500 --rand 2", "--n 1777 --rand 3 --row-classes 3"}
	var jobs []job
	for _, system := range systems {
		jobs = append(jobs, u.solve(a, system+" --min-nodes 2"))
	}
	// The second node lets them all go at the same moment.
	o := a.observer()
	o.until("three waiting jobs", func(s control.Status) bool { return len(s.Jobs) == len(jobs) })
	u.join(a, "b")
	for i, j := range jobs {
		if got, want := j.passes().Digest, u.solveAlone(systems[i]).passes().Digest; got != want {
			t.Errorf("%s: digest %s, but %s alone", systems[i], got, want)
		}
	}
	o.idleWith("a", "b")
}
