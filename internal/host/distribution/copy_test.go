package distribution

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
)

// Both go along a chain, and have more than one block.
const (
	large = 3<<20 + 17
	small = 300 << 10
)

// slowly makes a large file take 3 s, which is many reports.
func (w *world) slowly() { w.uplink.rate = 1e6 }

func TestACopyToAllTakesAboutAsLongAsOne(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.slowly()
		w.start("a0 a1 a2 a3 a4 a5 a6")
		start := time.Now()
		w.deliver(nil)
		if took, bare := time.Since(start).Seconds(), large/w.uplink.rate; took > 1.4*bare {
			w.t.Errorf("it took %.2f s, and the bare bytes take %.2f s", took, bare)
		}
		for _, n := range w.nodes {
			w.carried(n.name, &n.uplink, 0, 1.15)
		}
	})
}

func TestASlowLinkIsCrossedOnce(t *testing.T) {
	for name, trunk := range map[string]wire{"by rate": {rate: 1e6}, "by delay": {delay: 20 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, large, func(w *world) {
				w.trunk = &trunk
				w.start("a0 b1 a2 b3 a4 b5 a6 b7")
				w.reset(&trunk)
				w.deliver(nil)
				w.carried("the trunk", &trunk, 1, 1.35)
				w.carried("the source", &w.nodes[0].uplink, 1, 1.2)
			})
		})
	}
}

func TestMembersBehindARelayPullFromIt(t *testing.T) {
	simulate(t, large, func(w *world) {
		// All that the gateway b0 leads to can reach nobody else.
		w.trunk.rate = 0.5e6
		w.start("a0 b0")
		source := w.nodes[0]
		w.nodes = w.nodes[1:]
		for _, pair := range [][2]string{{"a0", "b1"}, {"a0", "b2"}, {"b1", "b2"}} {
			w.Cut(pair[0], pair[1])
		}
		w.start("b1 b2")
		w.nodes = slices.Insert(w.nodes, 0, source)
		w.start("")
		w.deliver(nil)
		w.carried("the trunk", w.trunk, 1, 1.3)
		w.carried("the gateway", &w.nodes[1].uplink, 2, 2.5)
	})
}

func TestTheChainIsRepairedAroundAMember(t *testing.T) {
	for name, fault := range map[string]func(w *world, n *node){
		"that crashes": func(_ *world, n *node) { n.Node.Close() },
		"that leaves":  func(w *world, n *node) { _ = n.Node.Leave(w.t.Context()) },
		"that falls silent": func(w *world, n *node) {
			for _, other := range w.nodes {
				w.Stall(n.name, other.name)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, large, func(w *world) {
				w.slowly()
				w.start("a0 a1 a2 a3 a4")
				w.deliver(func() { fault(w, w.nodes[2]) }, "a2")
				// Whoever takes over resumes, and does not start again.
				for _, n := range w.nodes {
					w.carried(n.name, &n.uplink, 0, 1.45)
				}
			})
		})
	}
}

// interrupt stops a copy midway, and returns each receiver's part.
func (w *world) interrupt() (parts []string) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	if _, err := w.copy(ctx, "copy", cancel); !errors.Is(err, context.Canceled) {
		w.t.Fatalf("the interrupted copy returned %v", err)
	}
	for _, n := range w.nodes[1:] {
		clustertest.Eventually(w.t, "only a part is left", func() bool { return len(w.names(n.cfg.Dir)) == 1 })
		parts = append(parts, filepath.Join(n.cfg.Dir, w.names(n.cfg.Dir)[0]))
	}
	return parts
}

func TestASecondRunResumesFromWhatIsSound(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.slowly()
		w.start("a0 b1 c2")
		damaged := w.interrupt()[1]
		data, err := os.ReadFile(damaged)
		w.must(err)
		data[minBlockBytes+5]++
		w.write(damaged, data)

		w.reset(w.trunk)
		got := w.deliver(nil)
		if got[0].Resumed < large/4 || got[1].Resumed != minBlockBytes {
			w.t.Errorf("the sound part gave %d bytes, and the damaged one %d", got[0].Resumed, got[1].Resumed)
		}
		w.carried("the network", w.trunk, 1, 1.7)
	})
}

func TestPartsDoNotPileUp(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.slowly()
		w.start("a0 a1")
		w.interrupt()
		old := tempPrefix(filepath.Join(w.nodes[1].cfg.Dir, "other")) + "-0123456789abcdef.part"
		w.write(old, nil)
		w.must(os.Chtimes(old, time.Time{}, time.Now().Add(-partLife-time.Minute)))
		w.content = w.content[:small]
		w.write(w.file, w.content)
		w.deliver(nil)
	})
}

func TestASourceThatChangesFailsTheCopy(t *testing.T) {
	for name, change := range map[string]func(*os.File) error{
		"overwritten": func(f *os.File) error { _, err := f.WriteAt([]byte("new"), large-9); return err },
		"truncated":   func(f *os.File) error { return f.Truncate(large - 9) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, large, func(w *world) {
				w.slowly()
				w.start("a0 a1 a2")
				f, err := os.OpenFile(w.file, os.O_WRONLY, 0)
				w.must(err)
				defer f.Close()
				old := filepath.Join(w.nodes[2].cfg.Dir, "copy")
				w.write(old, []byte("old"))
				for _, d := range w.deliver(func() { _ = change(f) }, "a1", "a2") {
					if d.Err == nil || d.Err.Error() != errChanged.Error() {
						w.t.Errorf("%s: %v", d.Member.Name, d.Err)
					}
				}
				w.lists(w.nodes[1].cfg.Dir)
				w.lists(w.nodes[2].cfg.Dir, "copy")
				w.content = []byte("old")
				w.holds(old)
			})
		})
	}
}

func TestMembersThatShareADiskWriteOnce(t *testing.T) {
	simulate(t, large, func(w *world) {
		shared := w.t.TempDir()
		w.configure = func(_ string, cfg *Config) { cfg.Dir = shared }
		w.start("a0 a1 a2 a3")
		written := slices.DeleteFunc(w.deliver(nil), func(d MemberProgress) bool { return d.Kept })
		if len(written) != 1 {
			w.t.Errorf("%d members have written", len(written))
		}
		w.carried("the source", &w.nodes[0].uplink, 1, 1.1)
	})
}

func TestTheLockOfAStoppedWriterIsTakenAway(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		stopped := newWriterLock(filepath.Join(w.nodes[1].cfg.Dir, "copy"))
		defer stopped.remove()
		_, err := stopped.try(time.Now())
		w.must(err)
		start := time.Now()
		if w.deliver(nil); time.Since(start) < lockTimeout {
			w.t.Errorf("the lock was respected for only %v", time.Since(start))
		}
	})
}

func TestAFileThatIsThereIsKeptAndPassedOn(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.trunk.delay = 20 * time.Millisecond
		w.start("a0 b1 b2")
		w.must(os.Chmod(w.file, 0o751))
		there := filepath.Join(w.nodes[2].cfg.Dir, "copy")
		w.write(there, w.content)
		before, err := os.Stat(there)
		w.must(err)
		w.reset(w.trunk)
		got := w.deliver(nil)
		w.carried("the trunk", w.trunk, 0, 0.2)
		for i, d := range got {
			after, err := os.Stat(d.Path)
			w.must(err)
			if kept := i == 1; d.Kept != kept || os.SameFile(before, after) != kept || runtime.GOOS != "windows" && after.Mode() != 0o751 {
				w.t.Errorf("%+v has the mode %v", d, after.Mode())
			}
		}
	})
}

func TestAPartsNameIsNotFollowed(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		other, sum := filepath.Join(w.t.TempDir(), "other"), sha256.Sum256(w.content)
		w.write(other, nil)
		w.must(os.Symlink(other, fmt.Sprintf("%s-%x.part", tempPrefix(filepath.Join(w.nodes[1].cfg.Dir, "copy")), sum[:8])))
		w.deliver(nil)
		w.content = nil
		w.holds(other)
	})
}

func TestEverySizeArrives(t *testing.T) {
	simulate(t, 2*minBlockBytes+1, func(w *world) {
		w.start("a0 a1 a2")
		for _, size := range []int{2*minBlockBytes + 1, 2 * minBlockBytes, minBlockBytes - 1, smallBytes + 1, smallBytes, 1, 0} {
			w.content = w.content[:size]
			w.write(w.file, w.content)
			w.deliver(nil)
		}
	})
}

func TestMembersThatCannotTakeTheFileDoNotStopTheRest(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.configure = func(name string, cfg *Config) {
			if cfg.AcceptCopies = name != "a1"; name == "a2" {
				cfg.Dir = filepath.Join(cfg.Dir, "missing")
			}
		}
		w.start("a0 a1 a2 a3")
		got := w.deliver(nil, "a1", "a2")
		if got[0].Err.Error() != "it runs with --no-exec" || !strings.Contains(got[1].Err.Error(), "there is no folder") {
			w.t.Errorf("the errors are %v and %v", got[0].Err, got[1].Err)
		}
		w.lists(w.nodes[1].cfg.Dir)
	})
}

func TestDestinations(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	in := func(path string) string { return filepath.Join(dir, path) }
	err = errors.Join(err, os.MkdirAll(in("folder/taken/name"), 0o700), os.WriteFile(in("plain"), nil, 0o600), os.Symlink("plain", in("link")),
		os.Symlink("nothing", in("dangling")))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", in("folder"))
	t.Setenv("USERPROFILE", in("folder"))
	for dest, want := range map[string]string{
		"new": "new", ".": "name", "folder": "folder/name", "made/deep/": "made/deep/name", in("folder/x"): "folder/x",
		"~": "folder/name", "~/x": "folder/x", "~x": "~x", "link": "plain",
		"dangling": "", "dotted/.": "dotted/name", "missing/x": "", "plain/": "", "plain/x": "", "folder/taken": "", os.DevNull: "",
	} {
		got, err := destination(dir, dest, "name")
		if want == "" && err == nil || want != "" && got != in(want) {
			t.Errorf("%q leads to %q, %v; want %q", dest, got, err, want)
		}
	}
	if _, err := os.Stat(in("missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a folder was made unasked: %v", err)
	}
}
