//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// unsorted has more than a sort reads into memory, and no final newline.
var unsorted = sync.OnceValue(func() string {
	var b strings.Builder
	for rng := rand.New(rand.NewPCG(1, 2)); b.Len() < 3<<20; {
		fmt.Fprintf(&b, "\n%.1f \x00\xff%x\r", rng.NormFloat64()*1000, rng.Uint64())
	}
	return b.String()
})

func sortedBySort(t *testing.T, flags ...string) string {
	t.Helper()
	cmd := exec.Command("sort", flags...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "LC_ALL=C"), strings.NewReader(unsorted())
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

// piping returns the user with other standard streams for its commands. nil keeps one.
func (u *user) piping(stdin io.Reader, stdout io.Writer) *user {
	piped := *u
	piped.launch = func(cmd *exec.Cmd) error {
		if cmd.Stdin = stdin; stdout != nil {
			cmd.Stdout = stdout
		}
		return u.launch(cmd)
	}
	return &piped
}

func sortPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func TestQsortAsAFilterAndInPlace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := u.piping(strings.NewReader(unsorted()), nil).phx("run qsort --in - --numeric --reverse --unique").exits(0)
	if p.says("duplicates"); p.stdout.String() != sortedBySort(t, "-nru") {
		t.Error("standard output differs from that of sort -nru")
	}

	u.writeFile("lines", unsorted())
	r := decode[luResult](u.phx("run qsort --json --local 2 --no-balance --in lines --out lines").exits(0))
	want := sortedBySort(t)
	if u.readFile("lines") != want || !r.Passed || r.N != strings.Count(want, "\n") || r.Digest != fmt.Sprintf("%x", sha256.Sum256([]byte(want))) {
		t.Errorf("the file or the result differs from that of sort: %+v", r)
	}
	if a, b := r.Nodes[0].BytesIn, r.Nodes[1].BytesIn; max(a, b) > (a+b)*3/4 {
		t.Errorf("the nodes received %d and %d bytes", a, b)
	}
	if r := decode[luResult](u.phx("run qsort --json --n 100000").exits(0)); !r.Passed || r.N != 100000 || r.Seconds <= 0 {
		t.Errorf("keys gave %+v", r)
	}
}

func TestQsortAndPipesThatStall(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("lines", unsorted())
	for code, end := range []func(*process, *os.File){
		func(_ *process, reader *os.File) { reader.Close() }, // as head does
		func(p *process, _ *os.File) { p.pressCtrlC() },      // as in a pager
	} {
		r, w := sortPipe(t)
		p := u.piping(nil, w).phx("run qsort --in lines")
		w.Close()
		if _, err := r.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		end(p, r)
		p.exits(code)
	}

	silent, _ := sortPipe(t)
	p := u.piping(silent, nil).phx("run qsort --in -")
	p.says("add workers")
	p.pressCtrlC()
	p.fails(1, "interrupted")
}

func TestQsortRefusesAndLeavesItsOutputAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("lines", unsorted())
	u.writeFile("out", "old")
	for _, tc := range []struct {
		flags, phrase string
		code          int
	}{
		{"", "--in FILE", 2},
		{"--in lines --n 5", "not both", 2},
		{"--n 5 --out out", "go with --in", 2},
		{"--in lines --json", "--json needs --out", 2},
		{"--in absent --out out", "cannot read absent: no such file", 1},
		{"--in . --out out", "it is a folder", 1},
		{"--in lines --out absent/out", "there is no folder absent", 1},
		{"--in lines --out out --memory 4M", "the job needs 6.", 1},
	} {
		u.phx("run qsort "+tc.flags).fails(tc.code, tc.phrase)
	}

	silent, _ := sortPipe(t)
	p := u.piping(silent, nil).phx("run qsort --in - --out out")
	p.says("add workers")
	p.signal(syscall.SIGTERM)
	p.exits(1)
	if entries, _ := os.ReadDir(u.home); u.readFile("out") != "old" || len(entries) != 3 {
		t.Errorf("out has %.20q, among %v", u.readFile("out"), entries)
	}
}

func TestQsortInPlaceLosesNoLineThatIsAddedMeanwhile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("lines", "b\na\n")
	seed := u.start("seed")
	p := u.phx("run qsort --in lines --out lines --min-nodes 2 --listen "+loopback, "--seed", seed.Addr)
	p.says("waiting")
	u.writeFile("lines", "b\na\nadded\n")
	u.join(seed, "second")
	if p.fails(1, "has changed"); u.readFile("lines") != "b\na\nadded\n" {
		t.Errorf("the file has %q", u.readFile("lines"))
	}
}

// gatedSort is a cell of qsort that calls a function before each handler.
type gatedSort struct {
	sortCell
	gate func(tag int)
}

type sortCell interface {
	cell.Cell
	cell.Coster
	cell.Prioritizer
	io.Closer
}

func (g gatedSort) Handle(ctx cell.Context, msg cell.Message) error {
	g.gate(msg.Tag)
	return g.sortCell.Handle(ctx, msg)
}

// holdSort adds a worker in this process, whose first handler of a tag waits for
// release. That keeps a sort in one phase for as long as a test needs.
func holdSort(t *testing.T, o observer, tag int) (held chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(held); <-released })
	app := cell.App{Name: qsort.App.Name, Plan: func(params []byte) (cell.Plan, error) {
		plan, err := qsort.App.Plan(params)
		inner := plan.New
		plan.New = func(id vnode.ID) cell.Cell {
			return gatedSort{inner(id).(sortCell), func(got int) {
				if got == tag {
					hold()
				}
			}}
		}
		return plan, err
	}}
	n, err := phoenix.Start(t.Context(), phoenix.Config{
		Name: "gate", Listen: loopback, Seeds: o.client.Seeds, Token: o.client.Token, Workers: 1, Apps: []cell.App{app},
	})
	if err != nil {
		t.Fatal(err)
	}
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(func() { release(); n.Close() })
	return held, release
}

func TestQsortSurvivesAJoinALeaveAndAKillInEachPhase(t *testing.T) {
	t.Parallel()
	want := sortedBySort(t, "-n")
	for _, phase := range []struct {
		name string
		tag  int // as in apps/qsort/encoding.go
		in   string
	}{{"load", 0, "-"}, {"split", 2, "lines"}, {"sort", 4, "-"}, {"drain", 5, "lines"}} {
		t.Run(phase.name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.writeFile("lines", unsorted())
			victim := u.start("victim")
			leaver, o := u.join(victim, "leaver"), victim.observer()
			held, release := holdSort(t, o, phase.tag)
			j := job{u.piping(strings.NewReader(unsorted()), nil).phx(
				"run qsort --json --numeric --out lines --min-nodes 3 --listen "+loopback, "--seed", victim.Addr, "--in", phase.in)}
			select {
			case <-held:
			case <-j.exited:
				t.Fatal("the job ended before its phase")
			}

			j.says("runs on 3 nodes")
			u.join(victim, "joiner")
			j.says("+ joiner joined") // its cells may have to wait for the one that is held
			terminate(leaver)
			kill(victim)
			j.says("! victim failed") // what is left of the job may not need its cells
			release()

			r := j.result()
			if u.readFile("lines") != want {
				t.Error("the file differs from that of sort -n")
			}
			if r.Recoveries == 0 || !r.node("leaver").Left || !r.node("victim").Failed || r.node("joiner").Tasks == 0 {
				t.Errorf("the result is %+v", r)
			}
		})
	}
}
