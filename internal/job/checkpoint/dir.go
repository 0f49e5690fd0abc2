package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/phx-grid/phx/internal/files"
)

// The folder may hold the user's own files. Only these names are touched.
const (
	lockName     = "phx-checkpoint.lock"
	draftPattern = "phx-checkpoint-*.draft"
	nameFormat   = "phx-checkpoint-%06d.ckpt"
	// finishedFormat names the record of a job that has succeeded. It is numbered like a checkpoint.
	finishedFormat = "phx-checkpoint-%06d.done"
)

// abandonedAfter is the age at which a draft in a folder without a lock is taken for a dead driver's.
const abandonedAfter = time.Hour

var (
	draftName = regexp.MustCompile(`^phx-checkpoint-\d+\.draft$`)
	finalName = regexp.MustCompile(`^phx-checkpoint-(\d{6}|[1-9]\d{6,17})\.(ckpt|done)$`)
)

// entry is a whole file in a folder.
type entry struct {
	number   int64
	finished bool
}

func (e entry) name() string {
	if e.finished {
		return fmt.Sprintf(finishedFormat, e.number)
	}
	return fmt.Sprintf(nameFormat, e.number)
}

func unfinishedError(path string) error {
	return fmt.Errorf("%s has the checkpoints of an unfinished job: use --resume to continue it, or remove them", path)
}

// Dir is a store in a folder, which outlives the driver. It keeps the newest
// two whole checkpoints, so that one is left if the other is damaged. The record
// of a finished job takes the place of both. It is safe for concurrent use.
//
// The lock may be missing, or hold only within one machine. So a Dir removes only the
// checkpoints that it has found at the start or written, and adds none beside any other:
// of two jobs, the first to commit has the folder.
type Dir struct {
	path string
	log  *slog.Logger
	lock *flock.Flock

	mu     sync.Mutex
	last   int64   // the highest number that a file has had
	whole  entry   // the newest file known to be valid, if any
	own    []entry // this job's files
	closed bool
}

// OpenDir takes a folder for one job. It locks it against a second driver,
// checks that it can be written, and clears the drafts that a dead driver left.
//
// Without resume it creates the folder if need be, and refuses one that has
// checkpoints. With resume the folder must exist, and latest is its newest
// valid checkpoint, which the caller closes, or nil if it has none. Damaged
// files are passed over with a warning; one of a later format is an error.
func OpenDir(path string, resume bool, log *slog.Logger) (d *Dir, latest File, err error) {
	if d, err = lockDir(path, resume, log); err != nil {
		return nil, nil, err
	}
	if latest, err = d.open(resume); err != nil {
		return nil, nil, errors.Join(err, d.Close())
	}
	return d, latest, nil
}

// CheckDir fails where [OpenDir] would because of the folder itself. It reads no checkpoint.
func CheckDir(path string, resume bool) error {
	d, err := lockDir(path, resume, nil)
	if err != nil {
		return err
	}
	return errors.Join(d.prepare(nil), d.Close())
}

func lockDir(path string, resume bool, log *slog.Logger) (*Dir, error) {
	if !resume {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, fmt.Errorf("create the checkpoint folder: %w", err)
		}
	} else if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the checkpoint folder %s does not exist: name the one that the job was started with, or start it anew without --resume", path)
	}
	d := &Dir{path: path, log: cmp.Or(log, slog.New(slog.DiscardHandler)), lock: flock.New(filepath.Join(path, lockName))}
	return d, d.acquire()
}

// Exists reports whether the folder has a file to resume, valid or not. It takes no lock.
func Exists(path string) bool { return len(ResumeFiles(path)) > 0 }

// ResumeFiles returns the names of the files that a resume tries first: the newest checkpoint,
// or a journal's segments. They are whole, and never change. It takes no lock.
func ResumeFiles(path string) (names []string) {
	if entries, _, _ := (&Dir{path: path}).list(); len(entries) > 0 { // a folder that cannot be listed has none to resume
		return []string{entries[0].name()}
	}
	chain, _ := listSegments(path)
	for _, s := range chain {
		names = append(names, s.name())
	}
	return names
}

// RemoveFinished removes the record of a finished job from a folder that no job is using, and any journal.
func RemoveFinished(path string) error {
	d := &Dir{path: path}
	chain, others := listSegments(path)
	entries, _, err := d.list()
	if err = errors.Join(err, (&Journal{dir: d}).remove(append(chain, others...))); len(entries) == 0 || !entries[0].finished {
		return err
	}
	d.own = entries // with any checkpoint that its driver had no time to remove
	return errors.Join(err, d.prune())
}

// RemoveUntil removes what a folder has to resume, unless a job is using it or has written there since a time.
func RemoveUntil(path string, t time.Time) error {
	d, err := lockDir(path, true, nil)
	if err != nil {
		return err
	}
	defer d.Close()
	for _, name := range ResumeFiles(path) {
		if info, err := os.Stat(filepath.Join(path, name)); err != nil || info.ModTime().After(t) {
			return err
		}
	}
	if d.own, _, err = d.list(); err != nil {
		return err
	}
	return errors.Join(d.prune(), RemoveFinished(path))
}

func (d *Dir) open(resume bool) (latest File, err error) {
	entries, drafts, err := d.list()
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 {
		if !resume {
			return nil, unfinishedError(d.path)
		}
		d.last, d.own = entries[0].number, entries
	}
	if resume { // first, so that a later release's folder is left as it is
		if latest, err = d.newestValid(entries); err != nil {
			return nil, err
		}
	}
	if err = d.prepare(drafts); err != nil && latest != nil {
		_ = latest.Close() // it was only read
	}
	return latest, err
}

// prepare clears old drafts, and checks that a new one can be made.
func (d *Dir) prepare(drafts []string) error {
	for _, draft := range drafts {
		if info, err := os.Stat(draft); !d.lock.Locked() && (err != nil || time.Since(info.ModTime()) < abandonedAfter) {
			continue
		}
		if err := os.Remove(draft); err != nil {
			return d.writeError(err)
		}
	}
	probe, err := d.Create()
	if err == nil {
		probe.Discard()
	}
	return err
}

func (d *Dir) newestValid(entries []entry) (File, error) {
	for _, e := range entries {
		f, err := Open(d.name(e))
		if err != nil {
			return nil, fmt.Errorf("open a checkpoint: %w", err)
		}
		if err = Verify(f); err == nil {
			d.whole = e
			return f, nil
		}
		_ = f.Close()                    // it was only read
		if !errors.Is(err, ErrDamaged) { // the file may be valid, and must not be pruned
			return nil, err
		}
		d.log.Warn("passing over a damaged checkpoint", "err", err)
	}
	d.log.Warn("no checkpoint to resume from: the job starts from its beginning", "folder", d.path)
	return nil, nil
}

// Open opens a file of this format.
func Open(name string) (File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return wholeFile(f, f.Close)
}

func (d *Dir) name(e entry) string { return filepath.Join(d.path, e.name()) }

// list returns the whole files, newest first, and the drafts' paths.
func (d *Dir) list() (entries []entry, drafts []string, err error) {
	all, err := os.ReadDir(d.path)
	if err != nil {
		return nil, nil, fmt.Errorf("list the checkpoint folder: %w", err)
	}
	for _, e := range all {
		if m := finalName.FindStringSubmatch(e.Name()); m != nil {
			n, _ := strconv.ParseInt(m[1], 10, 64) // at most 18 digits
			entries = append(entries, entry{n, m[2] == "done"})
		} else if draftName.MatchString(e.Name()) {
			drafts = append(drafts, filepath.Join(d.path, e.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.number, a.number) })
	return entries, drafts, nil
}

func (d *Dir) writeError(err error) error {
	return fmt.Errorf("write a checkpoint in %s: %w; check the folder's room and permissions, or name another with --checkpoint-dir", d.path, err)
}

// Clear removes the files of a job that has succeeded. With keepFinished, its record stays.
func (d *Dir) Clear(keepFinished bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.closed: // the folder may be another driver's by now
		return fs.ErrClosed
	case keepFinished && d.whole.finished:
		return d.prune(d.whole)
	}
	return d.prune()
}

// Close gives up the folder. Its files stay for a later resume.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	_ = os.Remove(d.lock.Path()) // where this fails, as on Windows, the file does no harm
	return d.lock.Close()
}

// acquire locks the folder. The system frees the lock when its holder dies.
func (d *Dir) acquire() error {
	locked, err := d.lock.TryLock()
	switch {
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
		// Some clusters mount Lustre or NFS without locks.
		d.log.Warn("the checkpoint folder cannot be locked: if another job uses it too, only one of them can save its checkpoints", "folder", d.path, "err", err)
		return nil
	case err != nil:
		return d.writeError(err)
	case locked && files.InPlace(d.lock.Path(), d.lock.Stat): // the last holder may have removed the file since it was opened
		return nil
	}
	return errors.Join(
		fmt.Errorf("another job is using the checkpoint folder %s: end it first, or name another folder with --checkpoint-dir", d.path),
		d.lock.Close())
}
