package qsort

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var byBytes, _ = Order{}.collation()

var noCheckpoints = cell.Options{CheckpointEvery: cell.Never}

func digestOf(output []byte) string { return fmt.Sprintf("%x", sha256.Sum256(output)) }

// sorts demands that the lines of in come out as want.
func sorts(t *testing.T, c cell.Cluster, in io.Reader, o Order, opts cell.Options, want []byte) *Result {
	t.Helper()
	var out bytes.Buffer
	r, err := Lines(t.Context(), c, &out, in, o, opts)
	if err != nil {
		t.Fatalf("%+v: %v", o, err)
	}
	if got := out.Bytes(); !bytes.Equal(got, want) {
		at := bytes.LastIndexByte(got[:commonPrefix(got, want)], '\n') + 1
		t.Fatalf("%q: from byte %d on, got %.80q, want %.80q", arguments(o), at, got[at:], want[at:])
	}
	lines := int64(bytes.Count(want, newline))
	if o.Header {
		lines--
	}
	if !r.Passed || r.Digest != digestOf(want) || r.N-r.Duplicates != lines {
		t.Fatalf("%+v: the result is %+v", o, r)
	}
	return r
}

// watched is App with a function that is called before each handler.
func watched(before func(*bucket, cell.Message)) []cell.App {
	return []cell.App{{Name: App.Name, Plan: func(params []byte) (cell.Plan, error) {
		p, err := plan(params)
		inner := p.New
		p.New = func(id vnode.ID) cell.Cell { return watchedBucket{inner(id).(*bucket), before} }
		return p, err
	}}}
}

type watchedBucket struct {
	*bucket
	before func(*bucket, cell.Message)
}

func (w watchedBucket) Handle(ctx cell.Context, msg cell.Message) error {
	defer func(planned layout) { w.layout = planned }(w.layout) // no encoding would carry a change to it
	w.before(w.bucket, msg)
	return w.bucket.Handle(ctx, msg)
}

func TestTheOutputIsThatOfSort(t *testing.T) {
	run := func(name string, input []byte, orders []Order) {
		t.Run(name, func(t *testing.T) {
			want := map[Order][]byte{}
			for _, o := range orders {
				want[o] = reference(t, input, o)
			}
			celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
				c.Join()
				c.Join()
				for _, o := range orders {
					sorts(t, c, bytes.NewReader(input), o, noCheckpoints, want[o])
				}
			})
		})
	}
	for name, input := range inputs {
		run(name, input(), everyOrder())
	}
	for name, input := range longInputs {
		run(name, input(), []Order{{Unique: true}, {Numeric: true, Reverse: true}})
	}
}

func TestNodesComeAndGoInEachPhase(t *testing.T) {
	input, order := text(7000, numberLine), Order{Numeric: true, Unique: true}
	want := reference(t, input, order)
	for phase, tag := range map[string]int{"load": tagLines, "split": tagSplit, "sort": tagSort, "drain": tagBlock} {
		for _, event := range []string{"join", "leave", "crash", "crash without checkpoints"} {
			t.Run(event+" in the "+phase, func(t *testing.T) {
				var reached func()
				apps := watched(func(_ *bucket, msg cell.Message) {
					if msg.Tag == tag {
						reached()
						time.Sleep(time.Second / 2) // simulated, so that the phase outlasts the event
					}
				})
				celltest.Run(t, apps, func(t *testing.T, c *celltest.Cluster) {
					c.Join()
					victim := c.Join()
					var happening sync.WaitGroup
					defer happening.Wait()
					reached = sync.OnceFunc(func() {
						happening.Go(func() {
							switch time.Sleep(time.Second); event {
							case "join":
								c.Join()
							case "leave":
								c.Leave(victim)
							default:
								c.Crash(victim)
							}
						})
					})
					opts := noCheckpoints
					if event == "crash" {
						opts = cell.Options{}
					}
					r := sorts(t, c, bytes.NewReader(input), order, opts, want)
					crashed, last := strings.HasPrefix(event, "crash"), r.Nodes[len(r.Nodes)-1]
					if crashed != (r.Recoveries > 0) || !crashed && r.Moves == 0 || event == "join" && (len(r.Nodes) != 3 || last.Tasks == 0) {
						t.Errorf("the event has left no trace: %+v", r.Report)
					}
				})
			})
		}
	}
}

func TestNoCellGetsMuchMoreThanItsShare(t *testing.T) {
	for name, line := range map[string]func(*rand.Rand, int) string{
		"random": randomLine, "sorted": sortedLine, "all equal": equalLine, "skewed": skewedLine, "common prefixes": prefixedLine,
	} {
		input := text(50000, line)[:300<<10]
		t.Run(name, func(t *testing.T) {
			apps := watched(func(b *bucket, _ cell.Message) {
				if most := max(b.input.Len(), b.output.Len()); int64(most) > b.cellBytes()*3/2 {
					t.Errorf("%+v: cell %d has %d bytes, and its share is %d", b.order, b.id, most, b.cellBytes())
				}
			})
			celltest.Run(t, apps, func(t *testing.T, c *celltest.Cluster) {
				c.Join()
				for _, o := range []Order{{}, {Numeric: true, Unique: true}} {
					if _, err := Lines(t.Context(), c, io.Discard, bytes.NewReader(input), o, noCheckpoints); err != nil {
						t.Fatal(err)
					}
				}
			})
		})
	}
}

func TestTheSampleStaysSmallAndEvenWithLongLines(t *testing.T) {
	const lines, size = 1000, 8 << 10
	l := newLayout(lines*size, false, byBytes, 0)
	s := newSampler(l)
	for i := range int64(lines) {
		s.observe(fmt.Appendf(nil, "%0*d\n", size-1, i), i*size, i)
		if s.bytes > minSampleBytes {
			t.Fatalf("the sample has %d bytes", s.bytes)
		}
	}
	pivots := s.pivots()
	for i, p := range pivots {
		if due := int64((i + 1) * lines / l.cells()); len(pivots) != l.cells()-1 || max(p.at-due, due-p.at) > 2*lines/int64(l.cells()) {
			t.Fatalf("pivot %d of %d is line %d, want about %d", i, len(pivots), p.at, due)
		}
	}
}

func TestEqualLinesAreSpreadHoweverLongTheyAre(t *testing.T) {
	const lines = 128
	for _, size := range []int64{minSampleBytes / fewestSamples / 2, minSampleBytes / fewestSamples * 2} {
		l, line := newLayout(lines*size, false, byBytes, 0), append(make([]byte, size-1), '\n')
		s := newSampler(l)
		for i := range int64(lines) {
			s.observe(line, i*size, i)
		}
		encoded := encodePivots(s.pivots())
		pivots, err := decodePivots(encoded)
		if err != nil || int64(len(encoded)) > 2*size {
			t.Fatalf("lines of %d bytes have pivots of %d: %v", size, len(encoded), err)
		}
		got := make([]int, l.cells())
		for i := range int64(lines) {
			got[place(pivots, 0, pivot{line[:size-1], i}, false)]++
		}
		if slices.Max(got) > lines/l.cells()*3/2 {
			t.Errorf("the cells get %v lines of %d bytes", got, size)
		}
	}
}

// fullDisk fails once it has taken so many writes, each of which takes a while.
type fullDisk struct{ writes int }

var errFull = errors.New("the disk is full")

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.writes--; d.writes < 0 {
		return 0, errFull
	}
	time.Sleep(time.Second)
	return len(p), nil
}

func TestAJobResumesInTheMiddleOfItsOutput(t *testing.T) {
	input := text(20000, randomLine)
	want, opts := reference(t, input, Order{}), cell.Options{CheckpointDir: t.TempDir(), CheckpointEvery: 3 * time.Second}
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		if _, err := Lines(t.Context(), c, &fullDisk{8}, bytes.NewReader(input), Order{}, opts); !errors.Is(err, errFull) {
			t.Fatalf("got %v, want the writer's error", err)
		}
		c.Join()
		opts.Resume = true
		other := slices.Concat([]byte("!"), input[1:])
		if _, err := Lines(t.Context(), c, io.Discard, bytes.NewReader(other), Order{}, opts); !errors.Is(err, cell.ErrResume) {
			t.Fatalf("other input gave %v", err)
		}
		if r := sorts(t, c, bytes.NewReader(input), Order{}, opts, want); !r.Resumed {
			t.Error("the job began afresh")
		}
	})
}

func TestOnlyInputThatCannotBeReadAgainIsCopied(t *testing.T) {
	input, path := text(smallInput/16, randomLine), filepath.Join(t.TempDir(), "in")
	if err := os.WriteFile(path, slices.Concat([]byte("header\n"), input), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.Seek(int64(len("header\n")), io.SeekStart); err != nil {
		t.Fatal(err)
	}
	for in, copied := range map[io.Reader]bool{f: false, iotest.DataErrReader(bytes.NewReader(input)): true} {
		s, err := openSource(t.Context(), []io.Reader{in}, false)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(io.NewSectionReader(s, 0, s.size)); err != nil || !bytes.Equal(got, input) || copied != (s.copy != nil) {
			t.Errorf("%T gave %d of %d bytes, with the copy %v: %v", in, len(got), len(input), s.copy, err)
		}
		s.close()
	}
	if _, err := openSource(t.Context(), []io.Reader{io.MultiReader(bytes.NewReader(input), iotest.ErrReader(errFull))}, false); !errors.Is(err, errFull) {
		t.Errorf("got %v, want the reader's error", err)
	}
}
