//go:build linux

// Messages measures phx's messages beside Open MPI's, between two processes on the
// same two cores: in shared memory, and over TCP, which only phx encrypts. It needs
// mpicc and mpirun, which bench/run installs. Run it inside the checkout, on a quiet
// machine:
//
//	go run ./bench/messages
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/admin/benchmark"
)

//go:embed mpi/messages.c
var mpiSource string

// transport is a kind of link, and the flags that make phx and Open MPI use it.
type transport struct{ link, phx, mca string }

var transports = []transport{
	{"shm", "", "--mca btl self,vader"}, // its large messages take one copy, by the kernel
	{"tcp", "--links tcp", "--mca btl self,tcp --mca btl_tcp_if_include lo"},
}

var rows = []struct {
	name string
	of   func(benchmark.Figures) float64
}{
	{"8-byte round trip, µs", func(f benchmark.Figures) float64 { return f.RTTMicros }},
	{"1 MiB stream, GB/s", func(f benchmark.Figures) float64 { return f.MBPerSecond / 1e3 }},
	{"64-byte stream, million/s", func(f benchmark.Figures) float64 { return f.MessagesPerSecond / 1e6 }},
	{"round trip beside bulk, p50, µs", func(f benchmark.Figures) float64 { return f.BusyP50Micros }},
	{"round trip beside bulk, p99, µs", func(f benchmark.Figures) float64 { return f.BusyP99Micros }},
	// MPI has no cells, so these two stand beside its round trip.
	{"round trip between cells, µs", func(f benchmark.Figures) float64 { return cmp.Or(f.CellRTTMicros, f.RTTMicros) }},
	{"cell to cell in one process, µs", func(f benchmark.Figures) float64 { return cmp.Or(f.LocalCellMicros, f.RTTMicros) }},
}

func main() {
	rounds := flag.Int("rounds", 5, "runs of each program, taken in turn")
	each := flag.Duration("time", 500*time.Millisecond, "how long each measurement takes")
	only := flag.String("link", "", "measure only shm or tcp")
	flag.Parse()
	rig.Main("bench/messages", func(ctx context.Context, phx string) error {
		chosen := slices.DeleteFunc(transports, func(t transport) bool { return *only != "" && t.link != *only })
		if *rounds < 1 || *each <= 0 || len(chosen) == 0 {
			return errors.New("-rounds and -time must be above 0, and -link shm or tcp")
		}
		mpi := filepath.Join(filepath.Dir(phx), "messages-mpi")
		if err := rig.CompileMPI(ctx, mpiSource, mpi, "-O2"); err != nil {
			return err
		}
		cpus, err := rig.Confine()
		if err != nil {
			return err
		}
		fmt.Printf("CPUs %v, %s; the median and range of %d rounds\n", cpus, runtime.Version(), *rounds)
		for _, t := range chosen {
			ours := append([]string{phx, "bench", "--json", "--time", each.String()}, strings.Fields(t.phx)...)
			theirs := rig.MPIRun(cpus, t.mca, mpi, fmt.Sprint(each.Seconds()))
			if err := compare(ctx, t.link, *rounds, ours, theirs); err != nil {
				return err
			}
		}
		return nil
	})
}

func compare(ctx context.Context, link string, rounds int, commands ...[]string) error {
	var runs [2][]benchmark.Figures
	for range rounds {
		for i, command := range commands {
			var f struct {
				Link string
				benchmark.Figures
			}
			if err := rig.RunJSON(ctx, command, &f); err != nil {
				return err
			} else if i == 0 && f.Link != link {
				return fmt.Errorf("phx took a link over %s, and not over %s", f.Link, link)
			}
			runs[i] = append(runs[i], f.Figures)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\tphx\t\tOpen MPI\t\tratio\n", link)
	for _, row := range rows {
		var medians [2]float64
		fmt.Fprint(table, row.name)
		for i := range runs {
			var values []float64
			for _, f := range runs[i] {
				values = append(values, row.of(f))
			}
			medians[i] = rig.Median(values)
			fmt.Fprintf(table, "\t%.2f\t(%.2f to %.2f)", medians[i], slices.Min(values), slices.Max(values))
		}
		fmt.Fprintf(table, "\t%.2f\n", medians[0]/medians[1])
	}
	return table.Flush()
}
