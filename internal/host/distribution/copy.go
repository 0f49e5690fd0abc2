package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/routing/rpc"
)

// MemberProgress is how far a copy has come on one member.
type MemberProgress struct {
	Member discovery.Member
	// Path is the file's place there, once that is known.
	Path string
	// Have bytes are there, and an interrupted copy had left Resumed of them.
	Have, Resumed int64
	// Done says that the file is in place, and Kept that it did not have to be sent.
	Done, Kept bool
	Err        error
}

// Progress is how far a copy has come.
type Progress struct {
	// Both are zero while the source is being read.
	Blob    Blob
	Members []MemberProgress
}

// Copy puts a file at dest on each of the members, and returns once each has it or
// has failed, or ctx ends. The error is about the copy as a whole.
//
// If dest is a folder on a member, or ends in a slash, the file keeps its name. watch is
// called often, one call at a time, and must neither block nor keep its argument.
func (s *Service) Copy(ctx context.Context, path, dest string, to []discovery.Member, watch func(Progress)) (Progress, error) {
	src, err := s.openSource(ctx, path, func() { watch(Progress{}) })
	if err != nil {
		return Progress{}, err
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer src.close()
	defer context.AfterFunc(ctx, src.end)()

	inv := invitation{Manifest: src.manifest, Dest: dest, Name: filepath.Base(path), Mode: src.mode}
	for _, m := range to {
		i := src.admit(m.ID, m.Addrs)
		serving.Go(func() {
			c, err := serviceCopy.Open(src.life, s.net.RPC(), m.ID, inv)
			if err != nil {
				src.drop(i, fmt.Errorf("it cannot be reached: %w", err))
				return
			}
			src.serveReceiver(i, c)
		})
	}
	p := Progress{Blob: inv.Manifest.Blob, Members: make([]MemberProgress, len(to))}
	over := false
	src.run(func() bool {
		over = true
		for i, e := range src.tracker.entries[origin+1:] {
			p.Members[i] = e.report.progress(to[i])
			over = over && e.finished()
		}
		watch(p)
		return over
	})
	if !over {
		return p, cmp.Or(context.Cause(ctx), context.Cause(src.life))
	}
	return p, nil
}

func (r report) progress(m discovery.Member) MemberProgress {
	d := MemberProgress{Member: m, Path: r.Path, Have: r.Have, Resumed: r.Found, Done: r.Phase == complete, Kept: r.Kept}
	if r.Phase == failed {
		d.Err = errors.New(r.Error)
	}
	return d
}

func (s *Service) serveCopy(ctx context.Context, inv invitation, stream rpc.Member[report, order]) {
	if !inv.Manifest.valid() {
		return
	}
	if !s.cfg.AcceptCopies {
		stream.Send(report{Phase: failed, Error: "it runs with --no-exec"})
		return
	}
	locate := func() (string, error) { return destination(s.cfg.Dir, inv.Dest, inv.Name) }
	s.receive(ctx, stream, inv, locate, func(error) {})
}

// destination returns the absolute path, with links followed, that a user's dest
// means on this node for a file of that name.
func destination(dir, dest, name string) (path string, err error) {
	path = dest
	if rest, ok := strings.CutPrefix(dest, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot write %s: %w", dest, err)
		}
		path = home + rest
	} else if !filepath.IsAbs(dest) {
		path = filepath.Join(dir, dest)
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", files.WriteError(dest, err)
	}
	if _, last := filepath.Split(dest); last == "" || last == "." || last == ".." {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return "", files.WriteError(path, err)
		}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, name)
	}
	if _, named := files.DescriptorAt(path); named {
		return "", fmt.Errorf("cannot write %s: it is a descriptor on the member, not a file", path)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("there is no folder %s: a destination that ends in / is created", filepath.Dir(path))
		}
		if _, err := os.Lstat(path); err == nil {
			return "", fmt.Errorf("cannot write %s: it is a link to a file that does not exist", path)
		}
		return path, nil
	case err != nil:
		return "", files.WriteError(path, err)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	return filepath.EvalSymlinks(path)
}
