package distribution

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
)

// others returns all members but the source.
func (w *world) others() (members []discovery.Member) {
	for _, n := range w.nodes[1:] {
		members = append(members, n.members.Self())
	}
	return members
}

// makeFolder makes dir/data, with the world's file and an empty folder.
func (w *world) makeFolder(dir string) string {
	w.must(os.MkdirAll(dir+"/data/empty", 0o700))
	w.write(dir+"/data/file", w.content)
	return filepath.Join(dir, "data")
}

func (w *world) holdsFolder(path string) {
	w.t.Helper()
	w.lists(path, "empty", "file")
	w.holds(path + "/file")
}

func TestWhereAFolderGoes(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		dir, data := w.nodes[1].cfg.Dir, w.makeFolder(w.t.TempDir())
		for _, c := range []struct{ suffix, dest, want string }{
			{"", "new", "new"}, {"/.", "new", "new"}, {"/", "made/", "made/data"}, {"", "made", "made/data"}, {"/.", "other", "other"},
		} {
			p, err := w.nodes[0].CopyFolder(w.t.Context(), data+c.suffix, c.dest, w.others(), func(Progress) {})
			w.must(errors.Join(err, p.Members[0].Err))
			if m := p.Members[0]; m.Path != filepath.Join(dir, c.want) || m.Kept {
				w.t.Errorf("%+v: %+v", c, m)
			}
			w.holdsFolder(filepath.Join(dir, c.want))
		}
		w.lists(dir, "made", "new", "other")
		w.lists(dir+"/made", "data")
	})
}

func TestOfMembersThatShareADiskOneUnpacks(t *testing.T) {
	simulate(t, 10, func(w *world) {
		dir := w.t.TempDir()
		w.configure = func(_ string, cfg *Config) { cfg.Dir = dir }
		w.trunk.delay = endTimeout / 10 // so b3 hears of the copy long after the others
		w.start("a0 a1 a2 b3")
		p, err := w.nodes[0].CopyFolder(w.t.Context(), w.makeFolder(w.t.TempDir()), "new", w.others(), func(Progress) {})
		w.must(err)
		if wrote := slices.DeleteFunc(p.Members, func(m MemberProgress) bool { return m.Done && m.Kept }); len(wrote) != 1 || !wrote[0].MadeDest {
			w.t.Errorf("these have not found it there: %+v", wrote)
		}
		w.lists(dir, "new")
		w.holdsFolder(dir + "/new")
	})
}

func TestAnInterruptedFolderIsAbsentAndResumes(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.slowly()
		w.start("a0 a1")
		dir, data := w.nodes[1].cfg.Dir, w.makeFolder(w.t.TempDir())
		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		if _, err := w.nodes[0].CopyFolder(ctx, data, ".", w.others(), func(p Progress) {
			if p.Members != nil && p.Members[0].Have > large/3 {
				cancel()
			}
		}); !errors.Is(err, context.Canceled) {
			w.t.Fatal(err)
		}
		clustertest.Eventually(w.t, "only the part is left", func() bool { return len(w.names(dir)) == 1 && strings.HasSuffix(w.names(dir)[0], ".part") })
		p, err := w.nodes[0].CopyFolder(w.t.Context(), data, ".", w.others(), func(Progress) {})
		if w.must(err); p.Members[0].Resumed == 0 {
			w.t.Errorf("it began anew: %+v", p.Members[0])
		}
		w.lists(dir, "data")
		w.holdsFolder(dir + "/data")
	})
}

func TestAFolderThatDoesNotFitChangesNothing(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		old := w.nodes[1].cfg.Dir + "/data"
		w.must(os.MkdirAll(old+"/file", 0o700))
		p, err := w.nodes[0].CopyFolder(w.t.Context(), w.makeFolder(w.t.TempDir()), ".", w.others(), func(Progress) {})
		if w.must(err); p.Members[0].Err == nil || !strings.HasPrefix(p.Members[0].Err.Error(), "cannot write "+filepath.Join(old, "file")+": it is a folder") {
			w.t.Errorf("the error is %v", p.Members[0].Err)
		}
		w.lists(old, "file")
	})
}
