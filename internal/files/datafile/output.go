// Package datafile opens the files that a job's --in and --out name: plain or compressed
// files, pipes and descriptors. input.go reads them. output.go writes a result so that a
// failure never destroys what the file had.
package datafile

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/compression"
	"github.com/phx-grid/phx/internal/files/tempfile"
)

// ErrReaderLeft reports that the reader of standard output has had enough, as head does.
var ErrReaderLeft = errors.New("its reader has left")

// ErrChanged reports that the file which a result was to replace has been written to meanwhile.
var ErrChanged = errors.New("it has changed since the job read it, and those changes would be lost; run the job again")

// Output is the file of --out. It either keeps what it had or gets the whole
// result. The zero Output discards.
type Output struct {
	name   string      // as the user gave it
	stdout io.Writer   // set if name stands for standard output
	path   string      // with links followed
	old    fs.FileInfo // nil for a new file, and for a descriptor
	// open is set for a descriptor, a device or a pipe, which must be written to and not replaced.
	open func() (*os.File, error)
	// isInput is set if the result is made from old, which then must not change.
	isInput bool
	gzip    bool
}

// Prepare makes sure, before any work is done, that name can be written. It leaves
// nothing on disk. stdout is written to if the name is - or leads to standard output.
func Prepare(name string, stdout io.Writer) (Output, error) {
	if name == "" {
		return Output{}, nil
	}
	o := Output{name: name, path: files.FollowLinks(name)}
	err := o.compressAs(cmp.Or(compression.ByName(o.name), compression.ByName(o.path)))
	if d, _ := files.DescriptorAt(o.path); name == "-" || name == "/dev/stdout" || d.Own && d.Number == 1 {
		o.name, o.stdout = "standard output", stdout
	} else if err == nil {
		err = o.probe()
	}
	return o, o.explain(err)
}

// SharesStdout reports whether the result goes where standard output goes, so that
// nothing else may be printed there. After 3>&1, that of /dev/fd/3 does. A device such
// as a terminal or /dev/null can take both.
func (o Output) SharesStdout() bool {
	own, errOwn := os.Stat(o.path)
	stdout, errStdout := os.Stdout.Stat()
	return o.stdout != nil || errOwn == nil && errStdout == nil && os.SameFile(own, stdout) && own.Mode()&fs.ModeDevice == 0
}

// MadeFrom tells o of an input. If that is the file that o replaces, it must not change
// meanwhile, and it stays compressed, whatever its name.
func (o *Output) MadeFrom(in *Input) error {
	if !o.Replaces(in) {
		return nil
	}
	if o.isInput = true; in.compression == "" {
		return nil
	}
	return o.explain(o.compressAs(in.compression))
}

// OnlyOver returns an Output that replaces the file only while it is as old describes it.
// With nil, it replaces none.
func (o Output) OnlyOver(old fs.FileInfo) Output {
	o.old, o.isInput = old, true
	return o
}

// Replaces reports whether in is the file that o replaces.
func (o Output) Replaces(in *Input) bool { return os.SameFile(in.info, o.old) }

// IsStream reports whether a Write that fails may leave a part of the result behind, as in a pipe.
func (o Output) IsStream() bool { return o.stdout != nil || o.open != nil }

// Compressed reports whether Write compresses, which it does with gzip.
func (o Output) Compressed() bool { return o.gzip }

// Verbatim returns an Output for contents that are compressed already, if they are to be.
func (o Output) Verbatim() Output {
	o.gzip = false
	return o
}

// compressAs takes the name of a compression, or "" for none.
func (o *Output) compressAs(format string) error {
	if o.gzip = format == "gzip"; !o.gzip && format != "" {
		return fmt.Errorf("phx compresses only with gzip, not with %s: give --out a name that ends in .gz, or a plain one", format)
	}
	return nil
}

func (o *Output) probe() (err error) {
	if d, named := files.DescriptorAt(o.path); named {
		o.open = func() (*os.File, error) { return d.Open(o.path) }
		if !d.Own {
			_, err := os.Stat(o.path) // opening a pipe would wait for its reader
			return err
		}
		f, err := o.open()
		if err != nil {
			return err
		}
		return f.Close()
	}
	switch o.old, err = os.Stat(o.name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case o.old.IsDir():
		return errors.New("it is a folder")
	case !o.old.Mode().IsRegular():
		o.open = func() (*os.File, error) { return os.OpenFile(o.path, os.O_WRONLY, 0) }
		return nil
	default:
		// A rename would get round the permissions of the file itself.
		f, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		f.Close()
	}
	f, err := o.createBeside()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no folder %s", filepath.Dir(o.path))
	case errors.Is(err, fs.ErrPermission) && o.old != nil:
		return errors.New("a new file must take its place, and you may not create one in its folder")
	case err != nil:
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// folderOf ends in a separator. It is not cleaned, as by [filepath.Dir], since ".."
// after a link leads elsewhere than it seems to.
func folderOf(path string) string {
	folder, _ := filepath.Split(path)
	return cmp.Or(folder, "."+string(filepath.Separator))
}

func (o Output) tempName() string { return folderOf(o.path) + ".phx-" + rand.Text()[:12] }

// createBeside does not use os.CreateTemp, whose mode 0600 ignores the umask.
func (o Output) createBeside() (*os.File, error) {
	return os.OpenFile(o.tempName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, o.tempMode())
}

// tempMode keeps the result private until it has the permissions of the old file.
func (o Output) tempMode() fs.FileMode {
	if o.old != nil {
		return 0o600
	}
	return 0o666
}

// Write has content write the result. It returns an error of content's as it is.
// Those of its writer name the file.
func (o Output) Write(content func(io.Writer) error) error {
	switch {
	case o.name == "":
		return nil
	case o.stdout != nil:
		return o.fill(o.stdout, content)
	case o.open == nil:
		return o.replace(content)
	}
	f, err := o.open()
	if err != nil {
		return o.explain(err)
	}
	return cmp.Or(o.fill(f, content), o.explain(f.Close()))
}

func (o Output) replace(content func(io.Writer) error) error {
	// A file without a name is not left behind even by a kill -9.
	temp := o.tempName()
	f, link := tempfile.CreateUnnamed(folderOf(temp), o.tempMode())
	if f == nil {
		var err error
		if f, err = o.createBeside(); err != nil {
			return o.explain(err)
		}
		temp, link = f.Name(), func(string) error { return nil }
	}
	var attributesErr error
	err := o.fill(f, content)
	if err == nil {
		if old, err := os.Stat(o.path); err == nil && old.Mode().IsRegular() {
			if attributesErr = files.KeepAttributes(f, o.path, old, old.Mode()); attributesErr != nil {
				_ = f.Chmod(0o600) // some file systems have no modes
			}
		}
		err = o.explain(cmp.Or(f.Sync(), link(temp)))
	}
	if err = cmp.Or(err, o.explain(f.Close()), o.explain(o.checkInput())); err != nil {
		_ = os.Remove(temp) // err says more than a second failure would
		return err
	}
	if attributesErr != nil {
		err = overwrite(o.path, temp)
	} else {
		// A file that is a mount point refuses only now.
		err = os.Rename(temp, o.path)
	}
	if err != nil {
		return fmt.Errorf("%w; the result is in %s", o.explain(err), temp)
	}
	_ = files.SyncFolder(folderOf(o.path)) // the result is in place all the same
	return nil
}

// overwrite moves the contents of temp into the file at path. That takes more than one
// step, so it is only for a file whose owner or attributes a new one cannot have.
func overwrite(path, temp string) error {
	ignored := make(chan os.Signal, 1) // to stop now would leave the file half written
	signal.Notify(ignored, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(ignored)

	from, err := os.Open(temp)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer to.Close()
	size, errFrom := from.Seek(0, io.SeekEnd)
	oldSize, errTo := to.Seek(0, io.SeekEnd)
	if err := cmp.Or(errFrom, errTo); err != nil {
		return err
	}
	copyRange := func(start, end int64) error {
		_, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		return cmp.Or(err, to.Sync())
	}
	// The file grows first, so that a full disk leaves it as it was.
	common := min(size, oldSize)
	if err := copyRange(common, size); err != nil {
		return cmp.Or(to.Truncate(oldSize), err)
	}
	if err := cmp.Or(to.Truncate(size), copyRange(0, common)); err != nil {
		return err
	}
	return os.Remove(temp)
}

// checkInput keeps the result from wiping out what was written to its input meanwhile.
func (o Output) checkInput() error {
	if !o.isInput {
		return nil
	}
	now, err := os.Stat(o.path)
	if err != nil || files.Unchanged(now, o.old) {
		return nil
	}
	return ErrChanged
}

// fill writes the content to f, through a buffer and any compression.
func (o Output) fill(f io.Writer, content func(io.Writer) error) error {
	w := bufio.NewWriter(files.Explained(f.Write, func(err error) error {
		// A broken connection to the cluster has the same errno, and is a failure.
		if o.stdout != nil && errors.Is(err, syscall.EPIPE) {
			err = ErrReaderLeft
		}
		return o.explain(err)
	}))
	if !o.gzip {
		if err := content(w); err != nil {
			return err
		}
		return w.Flush()
	}
	z := gzip.NewWriter(w)
	if err := content(z); err != nil {
		return err // without the trailer, so that the stream does not look whole
	}
	return cmp.Or(z.Close(), w.Flush())
}

func (o Output) explain(err error) error { return files.WriteError(o.name, err) }
