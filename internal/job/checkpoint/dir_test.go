package checkpoint

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

func open(t *testing.T, path string, resume bool) (*Dir, File) {
	t.Helper()
	d, latest, err := OpenDir(path, resume, nil)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	if latest != nil {
		t.Cleanup(func() { latest.Close() })
	}
	return d, latest
}

func refused(t *testing.T, path string, resume bool, phrase string) error {
	t.Helper()
	_, _, err := OpenDir(path, resume, nil)
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error with %q", err, phrase)
	}
	return err
}

func commit(t *testing.T, s Store, records ...record) File {
	t.Helper()
	draft, err := s()
	check(t, err)
	write(t, draft, records...)
	f, err := draft.Commit()
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// abandoned returns the folder of a driver that wrote n checkpoints, and died
// in the middle of another.
func abandoned(t *testing.T, n int) string {
	path := filepath.Join(t.TempDir(), "new", "folder [1]")
	d, _ := open(t, path, false)
	for range n {
		check(t, commit(t, d.Create, sample...).Close())
	}
	draft, err := d.Create()
	check(t, err)
	_, drafts, err := d.list()
	check(t, err)
	draft.Discard() // which closes it, as a death would
	check(t, errors.Join(os.WriteFile(drafts[0], nil, 0o600), d.Close()))
	return path
}

func numbered(n int) string { return fmt.Sprintf(nameFormat, n) }

func holds(t *testing.T, path string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(path)
	check(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if slices.Sort(want); !slices.Equal(names, want) {
		t.Errorf("the folder holds %q, want %q", names, want)
	}
}

func TestResumeTakesTheNewestAndSuccessClearsUp(t *testing.T) {
	path := abandoned(t, 3)
	others := []string{"notes.txt", "phx-checkpoint-000009.ckpt.bak", "phx-checkpoint-my.draft"}
	for _, name := range others {
		check(t, os.WriteFile(filepath.Join(path, name), nil, 0o600))
	}
	_ = refused(t, path, false, "--resume")
	d, latest := open(t, path, true)
	if filepath.Base(latest.Name()) != numbered(3) {
		t.Errorf("resumed from %s", latest.Name())
	}
	holds(t, path, append([]string{lockName, numbered(2), numbered(3)}, others...)...)
	check(t, errors.Join(latest.Close(), d.Clear(false), d.Close()))
	holds(t, path, others...)
}

func TestADamagedFileIsPassedOverAndDoesNotDisplaceASoundOne(t *testing.T) {
	path := abandoned(t, 2)
	check(t, os.Truncate(filepath.Join(path, numbered(2)), 30))
	var log strings.Builder
	d, latest, err := OpenDir(path, true, slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)
	defer latest.Close()
	if filepath.Base(latest.Name()) != numbered(1) || !strings.Contains(log.String(), numbered(2)) {
		t.Errorf("resumed from %s, and logged %q", latest.Name(), &log)
	}
	commit(t, d.Create)
	holds(t, path, lockName, numbered(1), numbered(3))
	commit(t, d.Create)
	check(t, Verify(latest)) // though it has been replaced
	check(t, d.Close())
}

func TestResumeWithNothingToResume(t *testing.T) {
	_ = refused(t, filepath.Join(t.TempDir(), "typo"), true, "does not exist")
	path := abandoned(t, 0)
	if Exists(path) || !Exists(abandoned(t, 1)) {
		t.Error("Exists does not tell a draft from a checkpoint")
	}
	if _, latest := open(t, path, true); latest != nil {
		t.Errorf("resumed from %s", latest.Name())
	}
}

func TestALaterFormatIsRefusedAndKept(t *testing.T) {
	path := abandoned(t, 1)
	check(t, os.WriteFile(filepath.Join(path, numbered(2)), preface(version+1), 0o600))
	_, drafts, err := (&Dir{path: path}).list()
	check(t, err)
	if err := refused(t, path, true, numbered(2)); !errors.Is(err, ErrVersion) {
		t.Errorf("got %v, want ErrVersion", err)
	}
	holds(t, path, numbered(1), numbered(2), filepath.Base(drafts[0]))
}

func TestOneDriverAtATime(t *testing.T) {
	path := t.TempDir()
	d, _ := open(t, path, false)
	draft, err := d.Create()
	check(t, err)
	_ = refused(t, path, false, "another job")
	_ = refused(t, path, true, "another job")
	check(t, d.Close())
	if _, err := draft.Commit(); err == nil {
		t.Error("a checkpoint was added to a folder that had been given up")
	}
	holds(t, path)
	open(t, path, false)
}

func TestAFileIsNoFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, nil, 0o600))
	_ = refused(t, path, false, path)
	_ = refused(t, path, true, path)
}

func TestCheckpointsArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes")
	}
	path := abandoned(t, 1)
	for _, name := range []string{path, filepath.Join(path, numbered(1))} {
		info, err := os.Stat(name)
		check(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestWithoutALockTheFirstJobToCommitHasTheFolder(t *testing.T) {
	path := t.TempDir()
	first, _ := open(t, path, false)
	pending, err := first.Create()
	check(t, err)
	second := &Dir{path: path, log: first.log, lock: flock.New(filepath.Join(t.TempDir(), lockName))}
	_, err = second.open(false)
	check(t, err)

	write(t, pending, sample...)
	f, err := pending.Commit()
	check(t, err)
	check(t, f.Close())
	for range 3 {
		draft, err := second.Create()
		check(t, err)
		if _, err := draft.Commit(); !errors.Is(err, errOtherJob) {
			t.Errorf("the second job's commit gives %v", err)
		}
		check(t, commit(t, first.Create).Close())
	}
	check(t, errors.Join(second.Clear(false), second.Close()))
	holds(t, path, lockName, numbered(3), numbered(4))
}

func TestTheRecordOfAFinishedJobTakesThePlaceOfItsCheckpoints(t *testing.T) {
	const record = "phx-checkpoint-000003.done"
	path := abandoned(t, 2)
	check(t, RemoveFinished(path)) // there is none yet
	d, latest := open(t, path, true)
	check(t, errors.Join(latest.Close(), commit(t, d.CreateFinished, sample...).Close()))
	if got := ResumeFiles(path); !slices.Equal(got, []string{record}) {
		t.Errorf("the newest file is %q", got)
	}
	check(t, errors.Join(d.Clear(true), d.Close()))
	holds(t, path, record)

	_ = refused(t, path, false, "--resume")
	d, latest = open(t, path, true)
	if filepath.Base(latest.Name()) != record {
		t.Errorf("a resume takes %s", latest.Name())
	}
	check(t, errors.Join(latest.Close(), d.Clear(true), d.Close()))
	holds(t, path, record)
	check(t, RemoveFinished(path))
	holds(t, path)
}

func TestAPreservedCheckpointOutlivesItsFile(t *testing.T) {
	for name, store := range map[string]Store{"linked where that can be": Scratch, "copied": new(Memory).Create} {
		t.Run(name, func(t *testing.T) {
			path, f := filepath.Join(t.TempDir(), "job-2"), commit(t, store, sample...)
			check(t, errors.Join(Preserve(f, path), f.Close()))
			holds(t, path, numbered(1))
			_, latest := open(t, path, true)
			if got, err := readAll(latest, 1); err != nil || !same(got, ofKind(sample, 1)) {
				t.Errorf("got %v (%v)", got, err)
			}
		})
	}
}
