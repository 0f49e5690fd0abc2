package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// output is the file of --out. It either keeps what it had or gets the whole
// result. The zero output discards.
type output struct {
	name string      // as the user gave it
	path string      // with links followed
	old  fs.FileInfo // nil for a new file
	// isInput is set if the result is made from old, which then must not change.
	isInput bool
}

// prepareOutput makes sure, before any work is done, that name can be written.
// It leaves nothing on disk.
func prepareOutput(name string) (output, error) {
	if name == "" {
		return output{}, nil
	}
	o := output{name: name, path: name}
	return o, o.explain(o.probe())
}

func (o *output) probe() (err error) {
	switch o.old, err = os.Stat(o.name); {
	case errors.Is(err, fs.ErrNotExist):
		o.path = followLinks(o.name)
	case err != nil:
		return err
	case o.old.IsDir():
		return errors.New("it is a folder")
	case o.isStream():
		return nil
	default:
		o.path = followLinks(o.name)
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

// followLinks returns the file that path leads to, which need not exist yet.
func followLinks(path string) string {
	for range 255 { // more than any system follows
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = folderOf(path) + target
		}
		path = target
	}
	return path
}

// folderOf ends in a separator. It is not cleaned, as by [filepath.Dir], since ".."
// after a link leads elsewhere than it seems to.
func folderOf(path string) string {
	folder, _ := filepath.Split(path)
	return cmp.Or(folder, "."+string(filepath.Separator))
}

// isStream reports a device or a pipe, which must be written to and not replaced.
func (o output) isStream() bool { return o.old != nil && !o.old.Mode().IsRegular() }

func (o output) tempName() string { return folderOf(o.path) + ".phx-" + rand.Text()[:12] }

// createBeside does not use os.CreateTemp, whose mode 0600 ignores the umask.
func (o output) createBeside() (*os.File, error) {
	return os.OpenFile(o.tempName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// write returns an error of content's as it is. Those of its writer name the file.
func (o output) write(content func(io.Writer) error) error {
	switch {
	case o.name == "":
		return nil
	case o.isStream():
		f, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return o.explain(err)
		}
		return cmp.Or(o.fill(f, content), o.explain(f.Close()))
	}
	return o.replace(content)
}

func (o output) replace(content func(io.Writer) error) error {
	// A file without a name is not left behind even by a kill -9.
	temp := o.tempName()
	f, link := createUnnamed(temp)
	if f == nil {
		var err error
		if f, err = o.createBeside(); err != nil {
			return o.explain(err)
		}
		temp, link = f.Name(), func() error { return nil }
	}
	if o.old != nil {
		keepOwner(f, o.old)
		_ = f.Chmod(o.old.Mode().Perm()) // some file systems have no modes
	}
	err := o.fill(f, content)
	if err == nil {
		err = o.explain(cmp.Or(f.Sync(), link()))
	}
	if err = cmp.Or(err, o.explain(f.Close()), o.explain(o.checkInput())); err != nil {
		_ = os.Remove(temp) // err says more than a second failure would
		return err
	}
	// A file that is a mount point, or another user's in a sticky folder, refuses only now.
	if err := os.Rename(temp, o.path); err != nil {
		return fmt.Errorf("%w; the result is in %s", o.explain(errors.Unwrap(err)), temp)
	}
	if folder, err := os.Open(folderOf(o.path)); err == nil {
		_ = folder.Sync() // not every system can
		folder.Close()
	}
	return nil
}

// checkInput keeps the result from wiping out what was written to its input meanwhile.
func (o output) checkInput() error {
	if !o.isInput {
		return nil
	}
	now, err := os.Stat(o.path)
	if err != nil || os.SameFile(now, o.old) && now.Size() == o.old.Size() && now.ModTime().Equal(o.old.ModTime()) {
		return nil
	}
	return errors.New("it has changed since the job read it, and those changes would be lost; run the job again")
}

func (o output) fill(f io.Writer, content func(io.Writer) error) error {
	w := bufio.NewWriter(writerFunc(func(p []byte) (int, error) {
		n, err := f.Write(p)
		return n, o.explain(err)
	}))
	if err := content(w); err != nil {
		return err
	}
	return w.Flush()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// explain names the user's file in place of the temporary one.
func (o output) explain(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", o.name, err)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
