package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/routing/rpc"
)

// endTimeout bounds the wait for members to remove their temporary files.
const endTimeout = 2 * time.Second

var errNoExec = errors.New("it runs with --no-exec")

// MemberProgress is how far a copy has come on one member.
type MemberProgress struct {
	Member discovery.Member
	// Path is the file's place there, once that is known.
	Path string
	// Have bytes are there, and an interrupted copy had left Resumed of them.
	Have, Resumed int64
	// Done says that the file is in place, and Kept that it did not have to be sent.
	Done, Kept bool
	// MadeDest says that the copy of a folder has become dest, so a second one would go into it.
	MadeDest bool
	Err      error
}

// Progress is how far a copy has come.
type Progress struct {
	// Both are zero while the source is being read.
	Blob    Blob
	Members []MemberProgress
	// Totals is what is copied. A folder's Blob is its archive, which is larger. Only the final
	// Progress has it.
	Totals archive.Totals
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
	inv := invitation{Manifest: src.manifest, Dest: dest, Name: filepath.Base(path), Mode: src.mode}
	p, err := s.distribute(ctx, src, to, watch, func(int) (invitation, error) { return inv, nil })
	p.Totals = archive.Totals{Files: 1, Bytes: p.Blob.Size}
	return p, err
}

// distribute sends src to the members, and closes it. invite returns the invitation for the
// nth member, or why that has failed already.
func (s *Service) distribute(ctx context.Context, src *source, to []discovery.Member, watch func(Progress), invite func(n int) (invitation, error)) (Progress, error) {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer src.close()
	defer context.AfterFunc(ctx, src.end)()

	for n, m := range to {
		i := src.admit(m.ID, m.Addrs)
		inv, err := invite(n)
		if err != nil {
			src.drop(i, err)
			continue
		}
		serving.Go(func() {
			c, err := serviceCopy.Open(src.life, s.net.RPC(), m.ID, inv)
			if err != nil {
				src.drop(i, fmt.Errorf("it cannot be reached: %w", err))
				return
			}
			src.serveReceiver(i, c)
		})
	}
	p := Progress{Blob: src.manifest.Blob, Members: make([]MemberProgress, len(to))}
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
	defer time.AfterFunc(endTimeout, src.end).Stop()
	src.dismiss()
	serving.Wait()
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
		stream.Send(report{Phase: failed, Error: errNoExec.Error()})
		return
	}
	locate := func() (place, error) {
		if inv.Folder != nil {
			return inv.Folder.place(), nil
		}
		path, err := destination(s.cfg.Dir, inv.Dest, inv.Name)
		return filePlace(path), err
	}
	s.receive(ctx, stream, inv, locate, func(error) {})
}
