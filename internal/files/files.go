// Package files has what several parts of phx need to read and replace files safely.
//
// files.go reads text, words errors, and finds the file or the descriptor that a path leads
// to. own.go refuses paths that another user could change, and gives a new file the owner and
// ACL of the one that it replaces. Below it are tempfile for temporary files, datafile for
// the files of --in and --out, archive for folders as streams, and compression.
package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"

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

// InPlace reports whether path still names the open file whose Stat method is stat.
func InPlace(path string, stat func() (fs.FileInfo, error)) bool {
	open, errOpen := stat()
	named, errNamed := os.Stat(path)
	return errOpen == nil && errNamed == nil && os.SameFile(open, named)
}

// SyncFolder puts a folder's entries on disk, where the system has a way to.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(Sync(f), f.Close())
}

// Sync puts an open file or folder on disk, where its file system has a way to.
func Sync(f *os.File) error {
	if err := f.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// IOFunc is a Read or a Write method on its own.
type IOFunc func([]byte) (int, error)

func (f IOFunc) Read(p []byte) (int, error)  { return f(p) }
func (f IOFunc) Write(p []byte) (int, error) { return f(p) }

// Explained is a Read or a Write method whose errors, but for [io.EOF], are reworded by explain.
func Explained(call IOFunc, explain func(error) error) IOFunc {
	return func(p []byte) (int, error) {
		n, err := call(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = explain(err)
		}
		return n, err
	}
}

// WriteError says that the user's file at path cannot be written. It is nil if err is.
func WriteError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, WithoutPath(err))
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

// FollowLinks returns the file that path leads to, which need not exist yet. It
// stops at the name of a descriptor.
func FollowLinks(path string) string {
	for range 255 { // more than any system follows
		target, err := os.Readlink(path)
		if _, named := parseDescriptor(path); err != nil || named {
			break
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.Split(path) // not cleaned, as ".." may follow a link
			target = folder + target
		}
		path = target
	}
	return path
}

// Descriptor is an open file that a path such as /dev/stdout names. It must never
// be replaced: whoever has it open would go on writing to a file that is gone.
type Descriptor struct {
	Number int
	// Own is false for a descriptor of another process.
	Own bool
}

// DescriptorAt returns the descriptor that path leads to, if it leads to one.
func DescriptorAt(path string) (Descriptor, bool) { return parseDescriptor(FollowLinks(path)) }

var descriptorFolder = regexp.MustCompile(`^/(?:dev|proc/(?:self|thread-self|(\d+)(?:/task/\d+)?))/fd$`)

func parseDescriptor(path string) (Descriptor, bool) {
	folder, name := filepath.Split(path)
	number, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return Descriptor{}, false
	}
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	folder, _ = filepath.Abs(folder) // empty on failure, which does not match
	match := descriptorFolder.FindStringSubmatch(folder)
	if match == nil {
		return Descriptor{}, false
	}
	self, _ := os.Readlink("/proc/self") // not os.Getpid, as /proc may be another namespace's
	return Descriptor{int(number), match[1] == "" || match[1] == self}, true
}
