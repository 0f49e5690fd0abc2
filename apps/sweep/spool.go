package sweep

import (
	"bytes"
	"io"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

// spoolMemoryBytes is the most that a Spool keeps in memory.
const spoolMemoryBytes = 64 << 10

// Spool keeps a stream of any length, such as a task's output until it is reported. A short
// one stays in memory, and a long one goes to a temporary file. The zero value is empty.
type Spool struct {
	memory []byte
	file   *tempfile.File
	size   int64
}

// Write appends p.
func (s *Spool) Write(p []byte) (n int, err error) {
	if s.file == nil && len(s.memory)+len(p) <= spoolMemoryBytes {
		s.memory, s.size = append(s.memory, p...), s.size+int64(len(p))
		return len(p), nil
	}
	if s.file == nil {
		file, err := tempfile.New("")
		if err != nil {
			return 0, err
		}
		if _, err := file.Write(s.memory); err != nil {
			file.Close()
			return 0, err
		}
		s.file, s.memory = file, nil
	}
	n, err = s.file.Write(p)
	s.size += int64(n)
	return n, err
}

// Size returns the number of bytes that have been written.
func (s *Spool) Size() int64 { return s.size }

// Reader returns a new reader of all that has been written. It is valid until Close.
func (s *Spool) Reader() io.Reader { return s.section(0, s.size) }

func (s *Spool) section(offset, length int64) io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.memory[offset:][:length])
	}
	return io.NewSectionReader(s.file, offset, length)
}

// Close discards the contents. The Spool can then be used again.
func (s *Spool) Close() {
	if s.file != nil {
		s.file.Close()
	}
	*s = Spool{}
}
