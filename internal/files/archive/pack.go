package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/files"
)

const bufferBytes = 256 << 10

// Source is a file or a folder to pack.
type Source struct {
	// Path is where it is. A link at Path is followed, and those in a folder stay links.
	Path string
	// Name is where it will be below the folder of [Unpack]: a clean, relative path with
	// slashes. With ".", a folder's contents go directly there.
	Name string
}

// Pack writes the sources to w as one archive. Their order does not matter, and one that
// is part of another is packed once. Of a file that grows meanwhile, it takes the length
// that it found. It refuses devices, pipes and sockets. Errors of w are returned as they are.
func Pack(w io.Writer, sources ...Source) (Totals, error) {
	paths, err := outermost(sources)
	if err != nil {
		return Totals{}, err
	}
	buffered := bufio.NewWriterSize(w, bufferBytes)
	p := packer{out: tar.NewWriter(buffered), buf: make([]byte, bufferBytes)}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		info, err := os.Stat(paths[name])
		if err != nil {
			return Totals{}, readError(paths[name], err)
		} else if name == "." && !info.IsDir() {
			return Totals{}, fmt.Errorf("%s is not a folder", paths[name])
		}
		if err := p.add(paths[name], name, info.Mode().Type()); err != nil {
			return Totals{}, err
		}
	}
	return p.totals, cmp.Or(p.out.Close(), buffered.Flush())
}

// outermost returns the paths, by name, of the sources that are not part of another.
func outermost(sources []Source) (map[string]string, error) {
	paths := map[string]string{}
	for _, s := range sources {
		if !validName(s.Name) {
			return nil, fmt.Errorf("cannot pack %s as %q: that is no path below a folder", s.Path, s.Name)
		} else if other, ok := paths[s.Name]; ok && filepath.Clean(other) != filepath.Clean(s.Path) {
			return nil, fmt.Errorf("%s and %s would both become %s", other, s.Path, s.Name)
		}
		paths[s.Name] = s.Path
	}
	outer := maps.Clone(paths)
	for _, s := range sources {
		if folder, ok := enclosing(paths, s.Name); ok {
			if filepath.Join(paths[folder], strings.TrimPrefix(s.Name, folder+"/")) != filepath.Clean(s.Path) {
				return nil, fmt.Errorf("%s would become %s, inside the copy of %s", s.Path, s.Name, paths[folder])
			}
			delete(outer, s.Name)
		}
	}
	return outer, nil
}

type packer struct {
	out    *tar.Writer
	buf    []byte
	totals Totals
}

func (p *packer) add(from, name string, kind fs.FileMode) error {
	switch {
	case kind.IsDir():
		return p.addFolder(from, name)
	case kind.IsRegular():
		return p.addFile(from, name)
	case kind&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		if err != nil {
			return readError(from, err)
		}
		p.totals.Files++
		return p.header(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: filepath.ToSlash(target)}, fs.ModePerm)
	}
	return fmt.Errorf("cannot copy %s: it is a device, a pipe or a socket", from)
}

func (p *packer) header(h tar.Header, mode fs.FileMode) error {
	h.Format, h.Mode = tar.FormatGNU, int64(mode.Perm()) // that format takes any name and size
	return p.out.WriteHeader(&h)
}

func (p *packer) addFolder(from, name string) error {
	info, errStat := os.Stat(from)
	entries, err := os.ReadDir(from)
	if err := cmp.Or(errStat, err); err != nil {
		return readError(from, err)
	}
	if name != "." {
		if err := p.header(tar.Header{Typeflag: tar.TypeDir, Name: name + "/"}, info.Mode()); err != nil {
			return err
		}
	}
	// The path is not cleaned, as ".." may follow a link.
	from = strings.TrimSuffix(from, string(filepath.Separator)) + string(filepath.Separator)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), StagingPrefix) {
			continue // it may be filling with this very archive
		}
		if err := p.add(from+e.Name(), path.Join(name, e.Name()), e.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(from, name string) error {
	f, err := os.Open(from)
	if err != nil {
		return readError(from, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return readError(from, err)
	}
	if err := p.header(tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size()}, info.Mode()); err != nil {
		return err
	}
	content := files.Explained(f.Read, func(err error) error { return readError(from, err) })
	n, err := io.CopyBuffer(p.out, io.LimitReader(content, info.Size()), p.buf)
	if err != nil {
		return err
	}
	// The files of /proc have more than their size says, without having grown.
	wrongSize := n < info.Size()
	if more, _ := f.Read(p.buf[:1]); more > 0 {
		after, err := f.Stat()
		wrongSize = wrongSize || err != nil || after.Size() <= n
	}
	if wrongSize {
		return readError(from, errors.New("it changes while it is being read"))
	}
	p.totals.Files++
	p.totals.Bytes += n
	return nil
}

func readError(path string, err error) error {
	return fmt.Errorf("cannot read %s: %w", path, files.WithoutPath(err))
}
