package sweepjob

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/routing/rpc"
)

// A bundle is a source in files, for a driver on another machine. The first has the tasks, in
// the format of a checkpoint. The second has the archives of --transferfile, one after the
// other. The third, if there is one, is the archive of --basefile.

// The kinds of record in the first file.
const (
	kindInput  checkpoint.Kind = 1
	kindCounts checkpoint.Kind = 2
)

// Kept is what `phx wait` needs to report the results of a detached sweep. Records store it.
type Kept struct {
	// Format is the version of this, of the bundle and of the results in the journal.
	Format  int
	Options sweep.Options
	Total   int
	// Folder is the one in which `phx map` was run.
	Folder string
}

const format = 1

// Encode sets the format.
func (k Kept) Encode() []byte {
	k.Format = format
	return rpc.Marshal(k)
}

// DecodeKept is the inverse of [Kept.Encode].
func DecodeKept(data []byte) (k Kept, err error) {
	if err = rpc.Unmarshal(data, &k); k.Format > format {
		err = fmt.Errorf("it has format %d: read it with a newer phx", k.Format)
	}
	return k, err
}

// counts are as in a [Source].
type counts struct{ Total, Left int }

// Bundle reads the source to its end, and writes it into a folder. It sets Total and Left, and returns the files' paths.
func (s *Source) Bundle(dir string, finished int) (paths []string, err error) {
	paths = []string{filepath.Join(dir, "tasks"), filepath.Join(dir, "files")}
	tasksFile, err := os.Create(paths[0])
	if err != nil {
		return nil, err
	}
	defer tasksFile.Close()
	archivesFile, err := os.Create(paths[1])
	if err != nil {
		return nil, err
	}
	defer archivesFile.Close()

	tasks, archives, end := checkpoint.NewWriter(tasksFile), bufio.NewWriter(archivesFile), int64(0)
	toArchives := files.IOFunc(func(p []byte) (int, error) {
		end += int64(len(p))
		return archives.Write(p) // it keeps its error for Flush
	})
	s.Left = 0
	for in, err := range s.inputs {
		if err != nil {
			return nil, err
		}
		if start := end; len(in.Task.Transfer) > 0 {
			if err := s.transfer(in, toArchives); err != nil { // now the user can still mend it
				return nil, err
			}
			in.Offset, in.Size = start, end-start
		}
		if err := tasks.Write(kindInput, rpc.Marshal(in), nil); err != nil {
			return nil, err
		}
		s.Left++
	}
	if s.Total = s.Left + finished; s.base != "" {
		paths = append(paths, s.base)
	}
	return paths, cmp.Or(tasks.Write(kindCounts, rpc.Marshal(counts{s.Total, s.Left}), nil), tasks.Finish(), archives.Flush(), tasksFile.Close(), archivesFile.Close())
}

// OpenBundle is the inverse of [Source.Bundle].
func OpenBundle(paths []string) (*Source, error) {
	if len(paths) < 2 {
		return nil, errors.New("the sweep's tasks are missing")
	}
	tasks, err := checkpoint.Open(paths[0])
	if err != nil {
		return nil, err
	}
	var c counts
	err = checkpoint.Each(tasks, kindCounts, func(head, _ []byte) error { return rpc.Unmarshal(head, &c) })
	if tasks.Close(); err != nil {
		return nil, fmt.Errorf("cannot read the sweep's tasks: %w", err)
	}
	s := &Source{Total: c.Total, Left: c.Left, close: func() {}}
	if len(paths) > 2 {
		s.base = paths[2]
	}
	s.inputs = func(yield func(input, error) bool) {
		if err := eachInput(paths[0], yield); err != nil {
			yield(input{}, fmt.Errorf("cannot read the sweep's tasks: %w", err))
		}
	}
	s.transfer = func(in input, w io.Writer) error {
		archives, err := os.Open(paths[1])
		if err != nil {
			return err
		}
		defer archives.Close()
		_, err = io.Copy(w, io.NewSectionReader(archives, in.Offset, in.Size))
		return err
	}
	return s, nil
}

func eachInput(path string, yield func(input, error) bool) error {
	tasks, err := checkpoint.Open(path)
	if err != nil {
		return err
	}
	defer tasks.Close()
	for r := checkpoint.NewReader(tasks); ; {
		var in input
		head, _, err := r.Next(kindInput)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err := cmp.Or(err, rpc.Unmarshal(head, &in)); err != nil || !yield(in, nil) {
			return err
		}
	}
}
