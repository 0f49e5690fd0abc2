//go:build linux

// Ranks times package rank beside Open MPI, on two one-worker processes and two MPI ranks: single
// calls, and examples/cg. It also measures what safepoints cost, and the memory of 10,000 ranks. It
// needs mpicc and mpirun, which bench/run installs. Run it at the top of the checkout, on a quiet machine:
//
//	go run ./bench/ranks
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	rounds = flag.Int("rounds", 3, "runs of each program, taken in turn")
	only   = flag.String("only", "", "measure only calls, puts, cg, loaded, safepoints or many")
)

type bench struct {
	phx, dir string
	cpus     [2]int
}

func main() {
	flag.Parse()
	rig.Main("bench/ranks", func(ctx context.Context, phx string) (err error) {
		if *rounds < 1 {
			return errors.New("-rounds must be above 0")
		}
		b := &bench{phx: phx, dir: filepath.Dir(phx)}
		fastest := []string{"-O3", "-march=native", "-ffast-math"}
		if err := errors.Join(
			rig.CompileGo(ctx, "bench/ranks/program", b.path("program")), rig.CompileGo(ctx, "examples/cg", b.path("cg")),
			b.compile(ctx, "bench/ranks/mpi/calls.c", "calls", fastest...),
			b.compile(ctx, "bench/cg/mpi/cg.c", "cg-O3", fastest...), b.compile(ctx, "bench/cg/mpi/cg.c", "cg-O2", "-O2"),
		); err != nil {
			return err
		}
		if b.cpus, err = rig.Confine(); err != nil {
			return err
		}
		return rig.RunParts(ctx, *only,
			rig.Part{Name: "calls", Run: b.calls}, rig.Part{Name: "puts", Run: b.puts}, rig.Part{Name: "cg", Run: b.cg},
			rig.Part{Name: "safepoints", Run: b.safepoints}, rig.Part{Name: "many", Run: b.many}, rig.Part{Name: "loaded", Run: b.loaded})
	})
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) compile(ctx context.Context, source, binary string, flags ...string) error {
	text, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return rig.CompileMPI(ctx, string(text), b.path(binary), flags...)
}

func (b *bench) onMPI(binary, args string) []string {
	return rig.MPIRun(b.cpus, "--mca btl self,vader", append([]string{b.path(binary)}, strings.Fields(args)...)...)
}

// onPhx runs a program on one-worker hosts, each bound to a core as MPI's ranks are.
func (b *bench) onPhx(ctx context.Context, hosts int, binary, args string) (rig.Result, error) {
	cluster := rig.NewCluster(ctx, b.phx)
	defer cluster.Close()
	nodes, err := cluster.FoundPinned(b.cpus[:hosts])
	if err = errors.Join(err, rig.Pin(b.cpus[:]...)); err != nil {
		return rig.Result{}, err
	}
	run, err := cluster.Start(append([]string{"run", b.path(binary), "--seed", nodes[0].Addr, "--min-nodes", fmt.Sprint(hosts), "--"}, strings.Fields(args)...)...)
	if err != nil {
		return rig.Result{}, err
	}
	return run.Result()
}

func (b *bench) timeCall(ctx context.Context, call string, bytes, repeats int) (t timing, _ error) {
	r, err := b.onPhx(ctx, 2, "program", fmt.Sprintf("-call %s -bytes %d -repeats %d", call, bytes, repeats))
	if err == nil {
		err = json.Unmarshal([]byte(r.Output), &t)
	}
	return t, err
}

// timing is what the programs print.
type timing struct{ US, Safepoints, Peak float64 }

// contender gives the microseconds of one repeat.
type contender struct {
	name string
	run  func(context.Context) (float64, error)
}

func timed(name string, command []string) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		var t timing
		err := rig.RunJSON(ctx, command, &t)
		return t.US, err
	}}
}

// compare runs the contenders in turn, and gives their ratios to the first.
func compare(ctx context.Context, title string, contenders ...contender) error {
	micros := make([][]float64, len(contenders))
	for range *rounds {
		for i, c := range contenders {
			us, err := c.run(ctx)
			if err != nil {
				return err
			}
			micros[i] = append(micros[i], us)
		}
	}
	fmt.Println(title)
	for i, c := range contenders {
		median := rig.Median(micros[i])
		fmt.Printf("  %-16s %9.2f µs (%.2f to %.2f)  %.2f ×\n", c.name, median, slices.Min(micros[i]), slices.Max(micros[i]), median/rig.Median(micros[0]))
	}
	return nil
}

// call is one call on buffers of one size.
type call struct {
	name           string
	bytes, repeats int
}

func (b *bench) callOnMPI(name string, c call) contender {
	return timed(name, b.onMPI("calls", fmt.Sprintln(c.name, c.bytes, c.repeats)))
}

func (b *bench) callOnPhx(name string, c call) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		t, err := b.timeCall(ctx, c.name, c.bytes, c.repeats)
		return t.US, err
	}}
}

func (b *bench) calls(ctx context.Context) error {
	for _, c := range []call{{"roundtrip", 8, 100_000}, {"allreduce", 8, 100_000}, {"allreduce", 1 << 20, 900}, {"alltoall", 1 << 20, 900}} {
		if err := compare(ctx, fmt.Sprintf("%s of %d bytes", c.name, c.bytes), b.callOnMPI("Open MPI", c), b.callOnPhx("phx", c)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) puts(ctx context.Context) error {
	for _, send := range []call{{"roundtrip", 8, 100_000}, {"roundtrip", 1 << 20, 900}} {
		put := call{"put", send.bytes, send.repeats}
		err := compare(ctx, fmt.Sprintf("a round trip of %d bytes", send.bytes),
			b.callOnPhx("phx, Send", send), b.callOnPhx("phx, Put", put), b.callOnMPI("MPI_Send", send), b.callOnMPI("MPI_Put", put))
		if err != nil {
			return err
		}
	}
	return nil
}

// example times examples/cg, less the time of a run with no iteration.
func (b *bench) example(hosts, n, iterations, ranks int) contender {
	return contender{"phx", func(ctx context.Context) (float64, error) {
		none, errNone := b.onPhx(ctx, hosts, "cg", fmt.Sprintf("-n %d -ranks %d -it 0", n, ranks))
		all, errAll := b.onPhx(ctx, hosts, "cg", fmt.Sprintf("-n %d -ranks %d -it %d", n, ranks, iterations))
		return (all.Seconds - none.Seconds) / float64(iterations) * 1e6, errors.Join(errNone, errAll)
	}}
}

// cg also runs on one rank, where the difference is nearly all the compilers'.
func (b *bench) cg(ctx context.Context) error {
	for _, c := range []struct{ n, iterations int }{{128, 2000}, {1024, 500}} {
		args := fmt.Sprintln(c.n, c.iterations, 1)
		alone := func(binary string) []string { return append([]string{b.path(binary)}, strings.Fields(args)...) }
		if err := errors.Join(
			compare(ctx, fmt.Sprintf("an iteration of CG at n = %d on two ranks", c.n),
				timed("Open MPI, -O3", b.onMPI("cg-O3", args)), timed("Open MPI, -O2", b.onMPI("cg-O2", args)), b.example(2, c.n, c.iterations, 2)),
			compare(ctx, "the same on one rank", timed("C, -O3", alone("cg-O3")), timed("C, -O2", alone("cg-O2")), b.example(1, c.n, c.iterations, 1)),
		); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) loaded(ctx context.Context) error {
	const n, iterations = 1024, 2000
	args := fmt.Sprintln(n, iterations/4, 2)
	load := &rig.Load{CPUs: b.cpus}
	load.Start()
	// The processes that this thread starts inherit that, so this part comes last.
	if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), rig.LoadedNiceness); err != nil {
		return err
	}
	err := compare(ctx, "an iteration of CG at n = 1024 beside a load on one core; phx has 16 ranks",
		timed("Open MPI, -O3", b.onMPI("cg-O3", args)), timed("Open MPI, -O2", b.onMPI("cg-O2", args)),
		b.example(2, n, iterations, 16))
	share, loadErr := load.Stop()
	fmt.Printf("  the load took %.0f%% of a core\n", 100*share)
	return errors.Join(err, loadErr)
}

func (b *bench) safepoints(ctx context.Context) error {
	for _, c := range []struct{ bytes, repeats int }{{256 << 10, 20_000}, {16 << 20, 400}} {
		t, err := b.timeCall(ctx, "stencil", c.bytes, c.repeats)
		if err != nil {
			return err
		}
		fmt.Printf("a stencil with %d KiB of state: %.1f µs a step, of which safepoints take %.1f%%\n", c.bytes>>10, t.US, 100*t.Safepoints)
	}
	return nil
}

// many runs long enough for the ranks' logs to reach their bound.
func (b *bench) many(ctx context.Context) error {
	for _, c := range []struct{ ranks, repeats int }{{10_000, 400}, {1000, 1000}, {1000, 4000}} {
		var t timing
		if err := rig.RunJSON(ctx, []string{b.path("program"), "-call=stencil", "-bytes=64", fmt.Sprint("-ranks=", c.ranks), fmt.Sprint("-repeats=", c.repeats)}, &t); err != nil {
			return err
		}
		fmt.Printf("%d ranks in one process, %d steps: %.0f ms a step, and a peak of %.0f MiB\n", c.ranks, 2*c.repeats, t.US/1e3, t.Peak/(1<<20))
	}
	return nil
}
