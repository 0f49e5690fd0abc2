package sweep_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/sweep"
)

func newReporter(t testing.TB, o sweep.Options, stdout io.Writer) *sweep.Reporter {
	t.Helper()
	r, err := sweep.NewReporter(o, 0, stdout, io.Discard)
	must(t, err)
	return r
}

func report(t testing.TB, r *sweep.Reporter, seq, exit int, output string) sweep.Action {
	t.Helper()
	action, err := r.Report(sweep.Task{Seq: seq, Args: []string{fmt.Sprint(seq)}, Command: "run"}, sweep.Result{Exit: exit}, strings.NewReader(output), nil)
	must(t, err)
	return action
}

func wantStatus(t testing.TB, r *sweep.Reporter, want int) {
	t.Helper()
	if status, err := r.Close(); status != want || err != nil {
		t.Errorf("the status is %d, %v; want %d", status, err, want)
	}
}

// logged returns the first column of a job log.
func logged(t testing.TB, path string) string {
	t.Helper()
	log, err := os.ReadFile(path)
	must(t, err)
	var seqs []string
	for line := range strings.Lines(string(log)) {
		seqs = append(seqs, strings.Split(line, "\t")[0])
	}
	return strings.Join(seqs, " ")
}

func TestKeepOrderPrintsEachOutputAsSoonAsItsTurnComes(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var got, want strings.Builder
		r := newReporter(t, sweep.Options{KeepOrder: true, Tag: true}, &got)
		var running []int
		lines := map[int]int{} // of the tasks that have ended
		for started, turn := 0, 1; turn <= 200; {
			for ; started < 200 && len(running) < 8; started++ {
				running = append(running, started+1)
			}
			i := random.IntN(len(running))
			seq := running[i]
			running = append(running[:i], running[i+1:]...)
			lines[seq] = 1 + random.IntN(1<<random.IntN(15))
			report(t, r, seq, 0, strings.Repeat("line\n", lines[seq]))
			for ; lines[turn] > 0; turn++ {
				want.WriteString(strings.Repeat(fmt.Sprint(turn, "\tline\n"), lines[turn]))
			}
			if got.Len() != want.Len() {
				t.Fatalf("seed %d: after task %d, %d bytes are out, want %d", seed, seq, got.Len(), want.Len())
			}
		}
		if wantStatus(t, r, 0); got.String() != want.String() {
			t.Fatalf("seed %d: the output differs", seed)
		}
	}
}

func TestKeepOrderDoesNotHoldOutputsInMemory(t *testing.T) {
	printed := 0
	r := newReporter(t, sweep.Options{KeepOrder: true}, files.IOFunc(func(p []byte) (int, error) { printed += len(p); return len(p), nil }))
	before := liveBytes()
	for seq := 2; seq <= 50_000; seq++ {
		report(t, r, seq, 0, strings.Repeat("x", 100))
	}
	if grown := liveBytes() - before; grown > 1<<20 || printed > 0 {
		t.Errorf("memory has grown by %d bytes, and %d are printed", grown, printed)
	}
	if report(t, r, 1, 0, strings.Repeat("x", 100)); printed != 50_000*100 {
		t.Errorf("%d bytes are printed", printed)
	}
	wantStatus(t, r, 0)
}

func TestAnInterruptedSweepLosesNoResultAndResumes(t *testing.T) {
	o := sweep.Options{KeepOrder: true, Joblog: filepath.Join(t.TempDir(), "log"), Resume: true}
	var out strings.Builder
	r := newReporter(t, o, &out)
	report(t, r, 5, 0, "e")
	report(t, r, 3, 1, "c")
	report(t, r, 1, 0, "a")
	if got := logged(t, o.Joblog); got != "Seq 1" {
		t.Errorf("with only %q printed, the log has %s", &out, got)
	}
	wantStatus(t, r, 1)

	log, err := os.ReadFile(o.Joblog)
	must(t, err)
	must(t, os.WriteFile(o.Joblog, append(log, "2\t:\t1.0\t1.0\t0\t0\t0\t0\tru"...), 0o666))
	r = newReporter(t, o, &out)
	if done := r.Finished(); done.Len() != 3 || !done.Has(1) || !done.Has(3) || !done.Has(5) {
		t.Errorf("finished are %v", done)
	}
	report(t, r, 6, 0, "f")
	report(t, r, 4, 0, "d")
	report(t, r, 2, 0, "b")
	if got := logged(t, o.Joblog); got != "Seq 1 3 5 2 4 6" || out.String() != "acebdf" {
		t.Errorf("%q is printed, and the log has %s", &out, got)
	}
	wantStatus(t, r, 0)
}

func TestATaskWhoseOutputIsLostIsNotLogged(t *testing.T) {
	o := sweep.Options{Joblog: filepath.Join(t.TempDir(), "log")}
	r := newReporter(t, o, files.IOFunc(func([]byte) (int, error) { return 0, errors.New("disk full") }))
	action, err := r.Report(sweep.Task{Seq: 1}, sweep.Result{}, strings.NewReader("x"), nil)
	wantError(t, err, "cannot write the output of task 1: disk full")
	if status, _ := r.Close(); action != sweep.KillNow || status != sweep.ExitError || logged(t, o.Joblog) != "Seq" {
		t.Errorf("got action %d and status %d, and the log has %s", action, status, logged(t, o.Joblog))
	}
}

func TestResumeLeavesAnotherFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	for _, text := range []string{"notes", "notes\n"} {
		must(t, os.WriteFile(path, []byte(text), 0o666))
		_, err := sweep.NewReporter(sweep.Options{Joblog: path, Resume: true}, 0, io.Discard, io.Discard)
		if wantError(t, err, "line 1 is not that of a job log"); logged(t, path) != text {
			t.Errorf("%q has become %q", text, logged(t, path))
		}
	}
}

func TestHaltSoonKeepsTheStatusOfItsCause(t *testing.T) {
	plan, err := parse("--halt", "soon,fail=1", "true")
	must(t, err)
	r := newReporter(t, plan.Options, io.Discard)
	got := [...]sweep.Action{report(t, r, 1, 0, ""), report(t, r, 2, 7, ""), report(t, r, 3, 9, "")}
	if got != [...]sweep.Action{sweep.Continue, sweep.StartNoMore, sweep.StartNoMore} {
		t.Errorf("the actions are %v", got)
	}
	wantStatus(t, r, 7)
}

func TestEveryArgumentHasItsOwnFolderBelowResults(t *testing.T) {
	dir := t.TempDir()
	r := newReporter(t, sweep.Options{Results: dir}, io.Discard)
	long := strings.Repeat("é", 200)
	args := []string{"..", ".", "../..", "a/b", `a\_b`, long + "1", long + "2"}
	for i, arg := range args {
		_, err := r.Report(sweep.Task{Seq: i + 1, Args: []string{arg}}, sweep.Result{}, nil, nil)
		must(t, err)
	}
	if saved, _ := filepath.Glob(filepath.Join(dir, "1", "*", "stdout")); len(saved) != len(args) {
		t.Errorf("saved are %q", saved)
	}
	wantStatus(t, r, 0)
}

func FuzzJoblog(f *testing.F) {
	f.Add("Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\r\n1\t:\t1\t1\t0\t0\t0\t0\t" + strings.Repeat("x", 5000) + "\n2\t:")
	f.Fuzz(func(t *testing.T, log string) {
		o := sweep.Options{Joblog: filepath.Join(t.TempDir(), "log"), ResumeFailed: true}
		must(t, os.WriteFile(o.Joblog, []byte(log), 0o666))
		first, err := sweep.NewReporter(o, 0, io.Discard, io.Discard)
		if err != nil {
			return
		}
		seq := 1
		for first.Finished().Has(seq) {
			seq++
		}
		report(t, first, seq, 0, "")
		wantStatus(t, first, 0)
		second := newReporter(t, o, io.Discard)
		if wantStatus(t, second, 0); !second.Finished().Has(seq) || second.Finished().Len() != first.Finished().Len()+1 {
			t.Errorf("%v and task %d have become %v", first.Finished(), seq, second.Finished())
		}
	})
}
