package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/phx-grid/phx/internal/files"
)

const (
	// segmentFormat has the numbers of the first and the last append that a segment holds.
	segmentFormat = "phx-checkpoint-%06d-%06d.tasks"
	// journalKind is that of all a segment's records.
	journalKind Kind = 1
	// fullSegment is the size from which a segment is no longer rewritten.
	fullSegment = 32 << 20
)

// mendJournal is the advice for a damaged journal. phx does not follow it itself, since
// tasks may have effects that should not be repeated unasked.
const mendJournal = "remove that file and the .tasks files after it, and a resume runs their tasks again"

var segmentName = regexp.MustCompile(`^phx-checkpoint-(\d{6,17})-(\d{6,17})\.tasks$`)

// Journal is a log of records in a folder. It takes the place of checkpoints for a job of tasks.
//
// Its files, the segments, never change, so hosts can copy them while it grows. Each append
// writes one, and takes in the newest ones unless they are much larger. So there are few, and a
// record is rewritten a logarithmic number of times.
type Journal struct {
	dir      *Dir
	segments []segment
}

type segment struct{ first, last, size int64 }

func (s segment) name() string { return fmt.Sprintf(segmentFormat, s.first, s.last) }

// listSegments returns the fewest segments that hold the appends from the first on, and the others.
func listSegments(path string) (chain, others []segment) {
	entries, _ := os.ReadDir(path) // a folder that cannot be listed has none to resume
	for _, e := range entries {
		if m := segmentName.FindStringSubmatch(e.Name()); m != nil {
			var s segment
			s.first, _ = strconv.ParseInt(m[1], 10, 64) // at most 17 digits
			s.last, _ = strconv.ParseInt(m[2], 10, 64)
			if s.name() == e.Name() && s.first <= s.last {
				others = append(others, s)
			}
		}
	}
	for next := int64(1); ; next = chain[len(chain)-1].last + 1 {
		best := -1
		for i, s := range others {
			if s.first == next && (best < 0 || s.last > others[best].last) {
				best = i
			}
		}
		if best < 0 {
			return chain, others
		}
		chain, others = append(chain, others[best]), slices.Delete(others, best, best+1)
	}
}

// OpenJournal takes a folder for one job, as [OpenDir] does.
func OpenJournal(path string, resume bool, log *slog.Logger) (_ *Journal, err error) {
	d, err := lockDir(path, resume, log)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	chain, others := listSegments(path)
	checkpoints, drafts, err := d.list()
	switch {
	case err != nil:
		return nil, err
	case !resume && len(chain)+len(others)+len(checkpoints) > 0:
		return nil, unfinishedError(path)
	case len(checkpoints) > 0:
		return nil, fmt.Errorf("%s has the checkpoints of a job on cells, and this is one of tasks", path)
	}
	j := &Journal{dir: d, segments: chain}
	for i, s := range chain {
		info, err := os.Stat(j.path(s))
		if err != nil {
			return nil, err
		}
		chain[i].size = info.Size()
	}
	for _, s := range others {
		if len(chain) == 0 || s.last > chain[len(chain)-1].last {
			return nil, fmt.Errorf("%s: %w: the file before it is missing; %s", j.path(s), ErrDamaged, mendJournal)
		}
	}
	return j, errors.Join(j.remove(others), d.prepare(drafts))
}

func (j *Journal) path(s segment) string { return filepath.Join(j.dir.path, s.name()) }

// Resumed reports whether the journal has any record.
func (j *Journal) Resumed() bool { return len(j.segments) > 0 }

// Read calls visit with every record, and stops at the first error.
func (j *Journal) Read(visit func(head, body []byte) error) error { return j.read(j.segments, visit) }

func (j *Journal) read(segments []segment, visit func(head, body []byte) error) error {
	for _, s := range segments {
		f, err := Open(j.path(s))
		if err == nil {
			err = errors.Join(Each(f, journalKind, visit), f.Close())
		}
		if errors.Is(err, ErrDamaged) {
			return fmt.Errorf("%w; %s", err, mendJournal)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Append adds the records that write passes to add, all or none. size is about their bytes.
// Once it has returned they outlast a power cut, in the file whose name it returns.
func (j *Journal) Append(size int64, write func(add func(head, body []byte) error) error) (name string, err error) {
	added, kept := segment{1, 1, size}, len(j.segments)
	if kept > 0 {
		added.first, added.last = j.segments[kept-1].last+1, j.segments[kept-1].last+1
	}
	for ; kept > 0 && j.segments[kept-1].size < min(2*added.size, fullSegment); kept-- {
		added.first, added.size = j.segments[kept-1].first, added.size+j.segments[kept-1].size
	}
	draft, err := os.CreateTemp(j.dir.path, draftPattern)
	if err != nil {
		return "", j.dir.writeError(err)
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // after the rename there is none
	defer draft.Close()
	w := NewWriter(draft)
	add := func(head, body []byte) error { return w.Write(journalKind, head, body) }
	if err = j.read(j.segments[kept:], add); err == nil {
		err = errors.Join(write(add), w.Finish(), draft.Sync())
	}
	if err == nil {
		added.size, _ = draft.Seek(0, io.SeekCurrent) // it only guides the next append
		err = errors.Join(draft.Close(), os.Rename(draft.Name(), j.path(added)), files.SyncFolder(j.dir.path))
	}
	if err != nil {
		return "", j.dir.writeError(err)
	}
	_ = j.remove(j.segments[kept:]) // one that stays is passed over, and removed by the next OpenJournal
	j.segments = append(j.segments[:kept], added)
	return added.name(), nil
}

func (j *Journal) remove(segments []segment) (err error) {
	for _, s := range slices.Backward(segments) {
		err = errors.Join(err, os.Remove(j.path(s)))
	}
	return err
}

// Close gives up the folder. With remove, it first removes the journal.
func (j *Journal) Close(remove bool) (err error) {
	if remove {
		err = j.remove(j.segments)
	}
	return errors.Join(err, j.dir.Close())
}
