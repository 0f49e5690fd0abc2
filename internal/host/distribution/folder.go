package distribution

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/routing/peer"
)

// CopyFolder is [Service.Copy] for a folder, which travels as one archive. If path ends
// in "." or "..", the folder's contents go into dest, and not the folder itself.
func (s *Service) CopyFolder(ctx context.Context, path, dest string, to []discovery.Member, watch func(Progress)) (Progress, error) {
	src, totals, err := s.packSource(ctx, path, func() { watch(Progress{}) })
	if err != nil {
		return Progress{}, err
	}
	// All members read dest before any writes. One that shares a disk with a faster one would
	// otherwise find that dest has become a folder, and put a second copy into it.
	type located struct {
		landing
		err error
	}
	asking, cancel := context.WithTimeoutCause(ctx, giveUpLimit, fmt.Errorf("it has not answered for %v", giveUpLimit))
	defer cancel()
	req := locateRequest{Dest: dest, Name: copyName(filepath.ToSlash(path))}
	places := cond.Map(to, func(m discovery.Member) located {
		l, err := methodLocate.Call(asking, s.net.RPC(), m.ID, req)
		if err != nil {
			err = cmp.Or(context.Cause(asking), err)
		}
		return located{l, err}
	})
	var copyID [8]byte
	rand.Read(copyID[:])
	p, err := s.distribute(ctx, src, to, watch, func(i int) (invitation, error) {
		return invitation{Manifest: src.manifest, Dest: dest, Mode: 0o600, Folder: &folderInvitation{places[i].landing, copyID}}, places[i].err
	})
	p.Totals = totals
	for i := range p.Members {
		p.Members[i].MadeDest = p.Members[i].Done && places[i].IsDest
	}
	return p, err
}

// copyName returns the name that the copy of a path with slashes has in a folder. It is "."
// for a path that has no name of its own, such as "data/." or "~".
func copyName(path string) string {
	trimmed := strings.TrimRight(path, "/")
	name := trimmed[strings.LastIndexByte(trimmed, '/')+1:]
	if name == "" || name == ".." || trimmed == "~" {
		return "."
	}
	return name
}

// packSource packs a folder into a temporary file, and makes that a source.
func (s *Service) packSource(ctx context.Context, path string, progress func()) (*source, archive.Totals, error) {
	packError := func(err error) error {
		return fmt.Errorf("cannot pack %s into a temporary file: %w; name another folder for it with TMPDIR", path, files.WithoutPath(err))
	}
	temp, err := tempfile.New("")
	if err != nil {
		return nil, archive.Totals{}, err
	}
	totals, err := archive.PackOne(whileAlive(ctx, files.Explained(temp.Write, packError), progress), path)
	if err == nil {
		_, err = temp.Seek(0, io.SeekStart)
	}
	var src *source
	if err == nil {
		src, err = s.newSource(ctx, temp.File, progress)
	}
	if err != nil {
		temp.Close()
		return nil, totals, err
	}
	src.temp = temp
	return src, totals, nil
}

// whileAlive is a Read or a Write that calls progress, and fails once ctx has ended.
func whileAlive(ctx context.Context, call files.IOFunc, progress func()) files.IOFunc {
	return func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		progress()
		return call(p)
	}
}

func (s *Service) serveLocate(_ context.Context, _ peer.ID, req locateRequest) (landing, error) {
	if !s.cfg.AcceptCopies {
		return landing{}, errNoExec
	}
	l, err := findLanding(s.cfg.Dir, req.Dest, req.Name)
	if err != nil {
		return l, err
	} else if _, err := os.Lstat(l.path()); err == nil && !l.Exists {
		return l, fmt.Errorf("cannot write %s: it is a file or a link, which a folder does not replace", l.path())
	}
	return l, nil
}

// place says where a member keeps the archive. The part has the same name in every copy, so
// that one can resume. Once unpacked, it gets a name of this copy's own, by which members
// that share the disk know that the work is done.
func (f *folderInvitation) place() place {
	anchor := f.Landing.anchor()
	return place{path: f.Landing.path(), anchor: anchor, blob: fmt.Sprintf("%s-%x.tar", tempPrefix(anchor), f.CopyID)}
}

// unpackError names the file that it is about.
type unpackError struct{ error }

func (e unpackError) Unwrap() error { return e.error }

// unpack puts the contents of a complete part in place.
func (r *receiver) unpack(ctx context.Context, p *part) error {
	content := bufio.NewReaderSize(whileAlive(ctx, io.NewSectionReader(p.file, 0, p.Blob.Size).Read, r.stepped), pieceBytes)
	if _, err := archive.UnpackOne(content, r.Folder.Landing.Dir, r.Folder.Landing.Name); err != nil {
		return unpackError{err}
	}
	return nil
}
