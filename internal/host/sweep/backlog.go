package sweep

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

// backlog holds the reports that wait for their turn under -k. Its memory does not grow with
// their size or their number.
type backlog struct {
	// Reports are appended to one spool while the other drains. That frees the disk even
	// if some report is always waiting.
	spools  [2]tempfile.Spool
	waiting [2]int
	current int
	// index has an entry for each sequence number, and holes for those that never waited.
	index *tempfile.File
}

// entry says where a waiting report is.
type entry struct {
	Spool  int64 // from 1
	Offset int64
	Sizes  [3]int64 // of the standard output, the standard error and the line of the job log
}

const entryBytes = 5 * 8

func (b *backlog) empty() bool { return b.waiting == [2]int{} }

// put keeps the three parts that the functions write.
func (b *backlog) put(seq int, parts [3]func(io.Writer) error) (err error) {
	if b.index == nil {
		if b.index, err = tempfile.New(""); err != nil {
			return err
		}
	}
	if other := 1 - b.current; b.waiting[other] == 0 {
		b.current = other
	}
	spool := &b.spools[b.current]
	e := entry{Spool: int64(b.current + 1), Offset: spool.Size()}
	for i, write := range parts {
		before := spool.Size()
		if err := write(spool); err != nil {
			return err
		}
		e.Sizes[i] = spool.Size() - before
	}
	if err := binary.Write(io.NewOffsetWriter(b.index, int64(seq)*entryBytes), binary.LittleEndian, e); err != nil {
		return err
	}
	b.waiting[b.current]++
	return nil
}

// take passes the parts of report seq to use, if that report is waiting. Call it once for a report.
func (b *backlog) take(seq int, use func(parts [3]io.Reader) error) (found bool, _ error) {
	if b.empty() {
		return false, nil
	}
	var e entry
	err := binary.Read(io.NewSectionReader(b.index, int64(seq)*entryBytes, entryBytes), binary.LittleEndian, &e)
	if errors.Is(err, io.EOF) || err == nil && e.Spool == 0 {
		return false, nil
	} else if err != nil {
		return false, err
	}
	n := e.Spool - 1
	var parts [3]io.Reader
	for i, size := range e.Sizes {
		parts[i] = b.spools[n].Section(e.Offset, size)
		e.Offset += size
	}
	err = use(parts)
	if b.waiting[n]--; b.waiting[n] == 0 {
		b.spools[n].Close()
	}
	return true, err
}

func (b *backlog) close() {
	b.spools[0].Close()
	b.spools[1].Close()
	if b.index != nil {
		b.index.Close()
	}
	*b = backlog{}
}
