// Package files has what several parts of phx need to read and replace files safely.
//
// links.go finds the file or the descriptor that a path leads to. own.go refuses
// paths that another user could change, and gives a new file the owner and ACL of the one
// that it replaces. Below it are tempfile for temporary files, datafile for the
// files of --in and --out, and compression.
package files

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText returns up to limit bytes of text as UTF-8. A byte order mark is dropped, and
// may announce UTF-16, which Windows PowerShell writes for `command > file`.
func ReadText(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), limit))
	return string(data), err
}

// Unchanged reports whether a and b describe one file, with the same size and time.
// Either may be nil.
func Unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// WithoutPath strips the names of files from an error, so that a message can name the
// user's file in place of a temporary one.
func WithoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}
