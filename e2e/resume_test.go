//go:build unix

package e2e

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (u *user) glob(pattern string) []string {
	u.t.Helper()
	names, err := filepath.Glob(u.path(pattern))
	if err != nil {
		u.t.Fatal(err)
	}
	return names
}

// hasSolution demands that the only file is one with exactly the job's x.
func (u *user) hasSolution(name string, want longJob) {
	u.t.Helper()
	u.hasOnly(name)
	x, _ := binary.Append(nil, binary.LittleEndian, readVector(u.t, u.readFile(name)))
	if digest := fmt.Sprintf("%x", sha256.Sum256(x)); digest != want.digest {
		u.t.Errorf("%s has %d numbers with the digest %s, want %d with %s", name, len(x)/8, digest, want.n, want.digest)
	}
}

func TestEverythingIsKilledAndTheJobResumes(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	j, nodes := u.solveOnNewCluster(want.flags+oftenFlags+restlessFlag+" --checkpoint-dir ckpt", "a", "b", "c")
	u.solveAlone(want.flags+" --checkpoint-dir ckpt --resume").fails(1, "another job")
	const safe = 0.15
	j.saves(nodes[0].observer(), safe, 2)
	j.signal(syscall.SIGKILL)
	kill(nodes...)
	<-j.exited

	u.solveAlone(want.flags+" --checkpoint-dir ckpt").fails(1, "--resume")
	u.solveAlone(want.flags+" --checkpoint-dir ckpt --resume --rand 8").fails(1, "cannot resume", "input")
	u.solveAlone(want.flags+" --checkpoint-dir ckpt --resume --n 100").fails(1, "cannot resume")

	if err := os.CopyFS(u.path("damaged"), os.DirFS(u.path("ckpt"))); err != nil {
		t.Fatal(err)
	}
	files := u.glob("damaged/*.ckpt")
	newest := filepath.Base(files[len(files)-1])
	flipAByte(t, files[len(files)-1])

	for folder, count := range map[string]int{"ckpt": 2, "damaged": 4} {
		resumed := u.solveAlone(fmt.Sprintf("%s --checkpoint-dir %s --resume --local %d", want.flags, folder, count))
		r := resumed.endsUndisturbed(want)
		n := float64(want.n)
		if share := workOf(r.Nodes) / (2 * n * n * n / 3); !r.Resumed || len(r.Nodes) != count || share > 1-safe+0.02 {
			t.Errorf("from %s, %.0f%% of the work was done: %+v", folder, 100*share, r)
		}
		if warned := strings.Contains(resumed.stderr.String(), newest); warned != (folder == "damaged") {
			t.Errorf("from %s, a warning about %s: %v", folder, newest, warned)
		}
		if left := u.glob(folder + "/*"); len(left) > 0 {
			t.Errorf("a job that succeeded left %v", left)
		}
	}
}

func flipAByte(t *testing.T, path string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		data[len(data)/2] ^= 1
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestCtrlCKeepsCheckpointsThatFitOnlyTheSameMatrix(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	n := want.n
	// A small file, whose first step fills the matrix: zeros would be quick to solve.
	arrow := func(last float64) string {
		var text strings.Builder
		fmt.Fprintf(&text, "%%%%MatrixMarket matrix coordinate real general\n%d %d %d\n", n, n, 3*n-2)
		fmt.Fprintln(&text, 1, 1, n)
		for i := 2; i <= n; i++ {
			fmt.Fprintf(&text, "1 %d 1\n%d 1 1\n", i, i)
			if i < n {
				fmt.Fprintln(&text, i, i, 4)
			}
		}
		fmt.Fprintln(&text, n, n, last)
		return text.String()
	}
	const flags = "--matrix a.mtx --out x.mtx --checkpoint-dir ckpt"
	u.writeFile("a.mtx", arrow(4))
	j := u.solveAlone(flags + oftenFlags + restlessFlag + " --workers 1")
	j.saves(u.observe(j.seed()), 0.01, 1)
	j.says("first checkpoint written to ckpt")
	j.pressCtrlC()
	j.fails(1, "interrupted", "--resume")

	u.writeFile("a.mtx", arrow(4.5))
	u.solveAlone(flags+" --resume").fails(1, "cannot resume", "input")
	u.hasOnly("a.mtx", "ckpt")
	u.writeFile("a.mtx", arrow(4))
	if r := u.solveAlone(flags + " --resume").passes(); !r.Resumed {
		t.Errorf("the job started over: %+v", r)
	}
}

func TestTheCheckpointFolderIsCheckedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("file", "")
	// The job would wait for ever for its second node.
	u.solveAlone("--n 100 --min-nodes 2 --checkpoint-dir file/ckpt").fails(1, "file")
	u.solveAlone("--n 100 --min-nodes 2 --checkpoint-dir typo --resume").fails(1, "typo", "does not exist")
}

func workOf(nodes []nodeResult) (work float64) {
	for _, n := range nodes {
		work += n.Work
	}
	return work
}

func tasksOf(nodes []nodeResult) (tasks int64) {
	for _, n := range nodes {
		tasks += n.Tasks
	}
	return tasks
}

func TestSIGTERMTakesALastCheckpoint(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	const flags = " --checkpoint-dir ckpt --checkpoint-every never"
	j, nodes := u.solveOnNewCluster(want.flags+flags, "a", "b")
	reached := j.reaches(nodes[0].observer(), 0.1).Progress
	j.signal(syscall.SIGTERM)
	j.fails(1, "interrupted", "--resume")

	r := u.solve(nodes[0], want.flags+flags+" --resume").endsUndisturbed(want)
	whole := u.solve(nodes[0], want.flags).passes()
	if share := workOf(r.Nodes) / workOf(whole.Nodes); !r.Resumed || share > 1-reached+1e-9 {
		t.Errorf("%.1f%% of the work was done before the signal, and %.1f%% after: %+v", 100*reached, 100*share, r)
	}
}

func TestSIGTERMTakesALastCheckpointOfAProgram(t *testing.T) {
	t.Parallel()
	u, primes := newUser(t, brakeFor(t, 1_000_000)), builtProgram(t, "primes")
	a := u.start("a")
	run := func(flags string) job {
		return job{u.phx("run --json --checkpoint-dir ckpt --checkpoint-every never --listen "+loopback+" --seed "+a.Addr+flags, primes, "--", "-n", "1000000")}
	}
	j := run("")
	j.worksOn(a.observer(), a)
	j.signal(syscall.SIGTERM)
	before := decode[programResult](j.exits(1))
	j.says("--resume")

	j.releaseBrake()
	after := decode[programResult](run(" --resume").exits(0))
	whole := decode[programResult](run("").exits(0))
	if !after.Resumed || after.Digest != whole.Digest || tasksOf(before.Nodes) == 0 || tasksOf(before.Nodes)+tasksOf(after.Nodes) != tasksOf(whole.Nodes) {
		t.Errorf("got %+v and then %+v, and undisturbed %+v", before, after, whole)
	}
}
