package distribution

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachMemberHasAFolderOfItsOwn(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.configure = func(name string, cfg *Config) {
			cfg.AcceptCopies = name != "a5"
			w.makeFolder(cfg.Dir)
		}
		w.start("a0 a1 a2 a3 a4 a5")
		from, dest := w.others(), w.t.TempDir()
		from[1].Name, from[2].Name, from[3].Name = "../up", "twin", "Twin"
		got := w.nodes[0].CollectAll(w.t.Context(), from, Wanted{"data", true}, dest+"/all", func(int) {})
		folders := []string{"a1", from[1].ID.Short(), "twin-" + from[2].ID.Short(), "Twin-" + from[3].ID.Short()}
		for i, folder := range folders {
			w.must(got[i].Err)
			w.holdsFolder(filepath.Join(dest, "all", folder, "data"))
		}
		if err := got[4].Err; err == nil || err.Error() != errNoExec.Error() {
			w.t.Errorf("a member with --no-exec has answered %v", err)
		}
		w.lists(dest, "all")
		w.lists(dest+"/all", slices.Sorted(slices.Values(folders))...)
	})
}

func TestACollectedFileIsNotWrittenThroughALink(t *testing.T) {
	simulate(t, small, func(w *world) {
		w.start("a0 a1")
		w.makeFolder(w.nodes[1].cfg.Dir)
		dest, outside := w.t.TempDir(), filepath.Join(w.t.TempDir(), "outside")
		w.write(outside, nil)
		w.must(os.Symlink(outside, dest+"/file"))
		w.must(w.nodes[0].Collect(w.t.Context(), w.others()[0], Wanted{Path: "data/file"}, dest, func(int) {}).Err)
		w.holds(dest + "/file")
		if info, err := os.Stat(outside); err != nil || info.Size() > 0 {
			w.t.Errorf("the link's target has changed: %v", err)
		}
	})
}

func TestACollectionThatFailsLeavesNothing(t *testing.T) {
	simulate(t, large, func(w *world) {
		w.start("a0 a1")
		w.makeFolder(w.nodes[1].cfg.Dir)
		from, dest := w.others()[0], w.t.TempDir()
		fails := func(ctx context.Context, wanted Wanted, to, want string, midway func()) {
			total := 0
			got := w.nodes[0].Collect(ctx, from, wanted, dest+to, func(n int) {
				if total += n; total > large/3 {
					midway()
				}
			})
			if got.Err == nil || !strings.Contains(got.Err.Error(), want) {
				w.t.Errorf("got %v, want %q", got.Err, want)
			}
			w.lists(dest)
		}
		ctx, cancel := context.WithCancel(w.t.Context())
		fails(ctx, Wanted{Path: "data"}, "/new/", "data is a folder", nil)
		fails(ctx, Wanted{Path: "missing"}, "/new/", "cannot read", nil)
		fails(ctx, Wanted{"data", true}, "/new", "canceled", cancel)
		fails(w.t.Context(), Wanted{"data", true}, "/new", "left or failed", func() { w.Cut("a0", "a1") })
	})
}
