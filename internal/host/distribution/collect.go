package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/routing/rpc"
)

// maxCollecting bounds the members that send at once, and with that the open files and
// the memory of their streams.
const maxCollecting = 16

// Wanted is what members are asked to send.
type Wanted struct {
	// Path is as the user gave it, and is read on the member.
	Path string
	// Recursive allows it to be a folder.
	Recursive bool
}

// Collected is what has come from one member.
type Collected struct {
	Member discovery.Member
	// Path is its place on this node, unless there is an error.
	Path string
	archive.Totals
	Err error
}

// Collect copies a file or a folder from a member to dest on this node, which is read as
// for [Service.CopyFolder]. The member can write nothing but that copy. received is called
// with the size of each piece that arrives.
func (s *Service) Collect(ctx context.Context, from discovery.Member, w Wanted, dest string, received func(bytes int)) Collected {
	return s.collect(ctx, from, w, received, func() (landing, error) { return findLanding(s.cfg.Dir, dest, w.nameOn(from)) })
}

// CollectAll is [Service.Collect] from many members. Each has a folder of its name in dest,
// which is created if need be. received is called concurrently.
func (s *Service) CollectAll(ctx context.Context, from []discovery.Member, w Wanted, dest string, received func(bytes int)) []Collected {
	named := map[string]int{}
	for _, m := range from {
		named[strings.ToLower(m.Name)]++ // as some file systems compare names
	}
	return cond.MapLimit(from, maxCollecting, func(m discovery.Member) Collected {
		folder := m.Name
		if !filepath.IsLocal(folder) || folder == "." || strings.ContainsAny(folder, `/\`) {
			folder = m.ID.Short()
		} else if named[strings.ToLower(folder)] > 1 {
			folder += "-" + m.ID.Short()
		}
		return s.collect(ctx, m, w, received, func() (landing, error) {
			return findLanding(s.cfg.Dir, dest+"/", path.Join(folder, w.nameOn(m)))
		})
	})
}

func (w Wanted) nameOn(m discovery.Member) string {
	if strings.HasPrefix(m.Platform, "windows/") {
		return copyName(strings.ReplaceAll(w.Path, `\`, "/"))
	}
	return copyName(w.Path)
}

// collect calls locate once the member has begun to send, so that a refusal creates no folder.
func (s *Service) collect(ctx context.Context, from discovery.Member, w Wanted, received func(int), locate func() (landing, error)) Collected {
	stream, err := serviceCollect.Open(ctx, s.net.RPC(), from.ID, w)
	if err != nil {
		return Collected{Member: from, Err: cmp.Or(context.Cause(ctx), fmt.Errorf("it cannot be reached: %w", err))}
	}
	defer closeWith(ctx, stream.Conn)()
	c, in := Collected{Member: from}, &pieceReader{stream: stream, received: received}
	var l landing
	if err = in.fill(); err == nil {
		l, err = locate()
	}
	if err == nil {
		removeTemporary(filepath.Dir(l.anchor()), stale)
		c.Totals, err = archive.UnpackOne(in, l.Dir, l.Name)
	}
	if err != nil {
		return Collected{Member: from, Err: cmp.Or(context.Cause(ctx), err)}
	}
	c.Path = l.path()
	return c
}

// pieceReader reads the archive that a member sends.
type pieceReader struct {
	stream   rpc.Member[rpc.None, archivePiece]
	received func(bytes int)
	unread   []byte
}

func (r *pieceReader) fill() error {
	for len(r.unread) == 0 {
		piece, err := r.stream.Receive()
		if err != nil {
			return err
		} else if piece.Error != "" {
			return errors.New(piece.Error)
		}
		r.unread = piece.Data
		r.received(len(piece.Data))
	}
	return nil
}

func (r *pieceReader) Read(p []byte) (int, error) {
	err := r.fill()
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, err
}

func (s *Service) serveCollect(ctx context.Context, w Wanted, caller rpc.Member[archivePiece, rpc.None]) {
	send := files.IOFunc(func(p []byte) (int, error) {
		caller.Send(archivePiece{Data: p})
		return len(p), context.Cause(ctx)
	})
	if err := s.packWanted(send, w); err != nil {
		caller.Send(archivePiece{Error: err.Error()})
	}
}

func (s *Service) packWanted(to io.Writer, w Wanted) error {
	if !s.cfg.AcceptCopies {
		return errNoExec
	}
	from, err := expand(s.cfg.Dir, w.Path)
	if err != nil {
		return readError(w.Path, err)
	}
	if info, err := os.Stat(from); err == nil && info.IsDir() && !w.Recursive {
		return folderError(w.Path)
	}
	_, err = archive.PackOne(to, from)
	return err
}
