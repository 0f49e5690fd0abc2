//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
)

// The tests here kill workers, and demand the digest of an undisturbed run.

var stopFor = flag.Duration("stop-for", 0, "keep a stopped worker, or a driver, away for at least this long, such as 60s")

// oftenFlags make a job that is too short for checkpoints take them, and log them.
const oftenFlags = " --checkpoint-every 500ms --log-level info"

// restlessFlag, after oftenFlags, fits several checkpoints into a part of the job.
const restlessFlag = " --checkpoint-every 200ms"

// saves waits until the job has count checkpoints that hold that share of its work.
func (j job) saves(o observer, progress float64, count int) {
	j.t.Helper()
	// With a folder only those on disk count, and three may have begun earlier: one that is
	// being written, one that waits for that, and one that is being taken.
	want := j.reaches(o, progress).Checkpoints + 3 + count
	j.until(o, "more checkpoints", func(job control.Job) bool { return job.Checkpoints >= want })
}

// solveOnNewCluster starts a cluster, and a job that works on all of it.
func (u *user) solveOnNewCluster(flags string, names ...string) (job, []*node) {
	u.t.Helper()
	founder := u.start(names[0])
	nodes := append([]*node{founder}, u.joinAll(founder, names[1:]...)...)
	j := u.solve(founder, flags, "--min-nodes", strconv.Itoa(len(nodes)))
	j.hasBegun()
	j.worksOn(founder.observer(), nodes...)
	return j, nodes
}

func TestTheOldestNodeAndSeedIsKilled(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j, nodes := u.solveOnNewCluster(want.flags+" --out x.mtx", "oldest", "b", "c")
	kill(nodes[0])
	// At full speed, the job could end before its driver had seen the work resume.
	for _, news := range []string{"! oldest failed", "recovery 1", "work resumes"} {
		j.says(news)
	}
	j.survives(want, nodes[0])
	u.hasSolution("x.mtx", want)
	nodes[1].observer().idleWith("b", "c")
}

func TestAKillCostsOnlyTheWorkSinceTheCheckpoint(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags+restlessFlag, "a", "b", "c")
	o := nodes[0].observer()
	const safe = 0.2
	j.saves(o, safe, 1)
	kill(nodes[2])
	j.says("work resumes")
	if resumed := j.reaches(o, 0); resumed.Progress < safe || len(resumed.Nodes) != 2 {
		t.Errorf("the job went back to %+v", resumed)
	}
	j.survives(want, nodes[2])
}

func TestAKillDuringACheckpointAndAnotherDuringTheRecovery(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags+" --checkpoint-dir ckpt", "a", "b", "c", "d")
	waitFor(t, "a checkpoint after the first to be under way", func() bool {
		return len(u.glob("ckpt/*.ckpt")) > 0 && len(u.glob("ckpt/*.draft")) > 0
	})
	kill(nodes[1])
	j.says("recovering") // the log's word, which comes sooner than the progress
	kill(nodes[2])
	j.survives(want, nodes[1], nodes[2])
	if left := u.glob("ckpt/*"); len(left) > 0 {
		t.Errorf("a job that succeeded left %v", left)
	}
}

// Four of six nodes have both copies of some cells, so only the driver's disk saves the work.
// How far that lags depends on the machine. The simulator bounds it in intervals.
// The kill comes at the worst moment: when a checkpoint is complete, and has yet to get there.
func TestFourOfSixKilledAtOnceGoBackToTheDisksCheckpoint(t *testing.T) {
	t.Parallel()
	want, _ := withBrakedJob(t)
	u := newUser(t, brakeFor(t, want.work()/12)) // six workers take a minute
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags, "a", "b", "c", "d", "e", "f")
	rand.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
	victims, o := nodes[:4], nodes[5].observer()
	const safe, written = 0.1, "wrote a checkpoint to disk"
	taken := j.reaches(o, safe).Checkpoints + 2 // the first may have begun earlier
	j.until(o, "a checkpoint", func(job control.Job) bool { return job.Checkpoints >= taken })
	writes := strings.Count(j.stderr.String(), written) + 3 // one may be on its way to the log, and one under way
	waitFor(t, "that one or a later to be on disk", func() bool { return strings.Count(j.stderr.String(), written) >= writes })
	kill(victims...)
	j.says("work resumes")
	resumed := j.until(o, "the survivors to work alone", func(job control.Job) bool { return len(job.Nodes) == 2 && job.Progress > 0 })
	if resumed.Progress < safe {
		t.Errorf("the job went back to %+v", resumed)
	}
	j.survives(want, victims...)
}

// Cells move a few at a time. The kill comes when the first have arrived.
func TestAKillDuringAMove(t *testing.T) {
	t.Parallel()
	for role, leaves := range map[string]bool{"giver": false, "taker": false, "bystander": true} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			want, u := withBrakedJob(t)
			// Without balancing, a newcomer takes the cells of a leaver, and no others.
			j, nodes := u.solveOnNewCluster(fmt.Sprint(want.flags, oftenFlags, " --no-balance=", leaves), "bystander", "giver")
			o, giver := nodes[0].observer(), nodes[1]
			nodes = append(nodes, u.join(giver, "taker"))
			if leaves {
				j.says("+ taker joined")
				giver.signal(syscall.SIGTERM)
			}
			j.until(o, "the first cells to arrive", func(job control.Job) bool {
				part := partOf(job, "taker")
				return part.Cells > 0 || part.Tasks > 0
			})
			victim := nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.Name == role })]
			kill(victim)
			j.survives(want, victim)
			if leaves {
				giver.exits(0)
			}
		})
	}
}

func TestAStoppedWorkerReturnsToWork(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags, "other", "stopped")
	j.says("first checkpoint")
	nodes[1].signal(syscall.SIGSTOP)
	due := time.After(*stopFor)
	j.says("! stopped failed")
	j.says("work resumes")
	// With the other gone, only the stopped node can finish the job.
	terminate(nodes[0])
	<-due
	nodes[1].signal(syscall.SIGCONT)
	j.survives(want)
	j.says("+ stopped is back")
	terminate(nodes[1])
}

func TestLocalWorkersAreKilled(t *testing.T) {
	if _, err := exec.LookPath("pgrep"); err != nil {
		t.Skipf("cannot list processes: %v", err)
	}
	t.Parallel()
	want, u := withBrakedJob(t)
	j := u.solveAlone(want.flags + oftenFlags + " --local 2 --workers 1 --name own")
	j.says("first checkpoint")
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(j.cmd.Process.Pid)).Output()
	if err != nil {
		t.Fatal(err)
	}
	for i, child := range strings.Fields(string(children)) {
		pid, _ := strconv.Atoi(child)
		if pid <= 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
			t.Fatalf("cannot kill the worker %q", child)
		}
		j.says([]string{"work resumes", "no local worker is left"}[i])
	}
	j.says("waiting for a node with workers")
	u.join(&node{Addr: j.seed()}, "rescuer", "--workers", "2")
	j.survives(want, &node{Name: "own.1"}, &node{Name: "own.2"})
}

func TestAJobParksUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	relay := u.start("relay", "--workers", "0")
	last, o := u.join(relay, "last"), relay.observer()
	j := u.solve(relay, want.flags)
	before := j.reaches(o, 0.2)
	terminate(last)
	j.waitsFor(o, "parked")
	j.says("parked")

	u.join(relay, "small", "--memory", want.memoryFor(0.8))
	j.waitsFor(o, "memory")
	large := u.join(relay, "large")
	if after := j.worksOn(o, large); after.Progress < before.Progress {
		t.Errorf("the job was parked at %.2f, and went on from %.2f", before.Progress, after.Progress)
	}
	j.endsUndisturbed(want, last)
}

func TestSurvivorsWithTooLittleMemoryWaitForMore(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	small := u.start("small", "--memory", want.memoryFor(1))
	victim, o := u.join(small, "victim"), small.observer()
	j := u.solve(small, want.flags+" --min-nodes 2")
	j.worksOn(o, small, victim)
	kill(victim)
	j.waitsFor(o, "memory")
	u.join(small, "rescuer")
	j.survives(want, victim)
}
