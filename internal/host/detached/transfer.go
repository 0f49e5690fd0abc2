package detached

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// maxFetches bounds the jobs whose files a host fetches at once.
	maxFetches = 8
	// spareLife is how long after a job's end its files are kept, once the user has them.
	spareLife = 24 * time.Hour
)

// errNoFile is a host's answer if it does not have a file.
var errNoFile = errors.New("the host does not have the file")

func (s *Server) serveFile(_ context.Context, req fileRequest, caller rpc.Member[string, rpc.None]) {
	defer context.AfterFunc(s.work.Life, caller.Close)()
	f, err := os.Open(s.store.Path(req.Job, req.Blob))
	if err != nil {
		caller.Send(files.WithoutPath(err).Error())
		return
	}
	defer f.Close()
	if !s.store.Has(req.Job, req.Blob) { // the caller would take a short file for a broken connection, and ask again
		caller.Send("its copy is damaged")
		return
	}
	caller.Send("")
	_, _ = io.Copy(caller.Conn, f) // the caller checks what it gets
}

// download copies a file of a job from a host, and checks it. add takes the contents, and returns their name.
func download(ctx context.Context, e *rpc.Endpoint, from peer.ID, req fileRequest, add func(io.Reader) (distribution.Blob, error)) error {
	source, err := fileService.Open(ctx, e, from, req)
	if err != nil {
		return err
	}
	defer source.Close()
	defer context.AfterFunc(ctx, source.Close)()
	if refusal, err := source.Receive(); err != nil {
		return err
	} else if refusal != "" {
		return fmt.Errorf("%w: %s", errNoFile, refusal)
	}
	switch got, err := add(io.LimitReader(source.Conn, req.Blob.Size)); {
	case err != nil:
		return err
	case got.Size < req.Blob.Size:
		return rpc.ErrGone
	case got != req.Blob:
		return fmt.Errorf("%w: its copy is damaged", errNoFile)
	}
	return nil
}

// fetch gets the files of a record that this host lacks.
func (s *Server) fetch(batch *store.Batch, r record.Record, from peer.ID) error {
	if s.cfg.NoExec {
		return host.ErrNoExec
	}
	ctx := s.work.Life
	s.fetchSlots <- struct{}{}
	defer func() { <-s.fetchSlots }()
	get := func(blobs []distribution.Blob, reserve func(int64) (func(), error)) error {
		var bytes int64
		blobs = slices.DeleteFunc(blobs, func(b distribution.Blob) bool { return s.store.Has(r.Job, b) })
		for _, b := range blobs {
			bytes += b.Size
		}
		release, err := reserve(bytes)
		if err != nil {
			return err
		}
		defer release()
		for _, b := range blobs {
			if err := download(ctx, s.node.Net().RPC(), from, fileRequest{r.Job, b}, func(contents io.Reader) (distribution.Blob, error) {
				return batch.Add(ctx, contents)
			}); err != nil && (!r.IsLog(b) || !errors.Is(err, errNoFile)) {
				return err
			}
		}
		return nil
	}
	if err := get(r.Needed(), s.reserve); err != nil {
		return fmt.Errorf("on %s, %w", s.node.Name(), err)
	}
	if spare := r.Spare(); len(spare) > 0 && time.Since(r.Outcome.Ended) < spareLife {
		_ = get(spare, s.store.Reserve) // the copy is whole without them
	}
	return nil
}

// reserve is [store.Store.Reserve], for which it gives up the files that users have already.
func (s *Server) reserve(bytes int64) (release func(), err error) {
	for {
		if release, err = s.store.Reserve(bytes); !errors.Is(err, store.ErrBudget) || !s.dropSpare(0) {
			return release, err
		}
	}
}

// dropSpare removes the files of the job that ended first, out of those that the user has
// already and that have at least the given age. It reports whether there was one.
func (s *Server) dropSpare(age time.Duration) (dropped bool) {
	s.do(func() {
		var oldest *record.Record
		for _, v := range s.table.Views() {
			r := v.Record
			if r != nil && s.table.UserHas(*r) && slices.ContainsFunc(r.Spare(), func(b distribution.Blob) bool { return s.store.Has(r.Job, b) }) &&
				(age == 0 || time.Since(r.Outcome.Ended) >= age) && (oldest == nil || r.Outcome.Ended.Before(oldest.Outcome.Ended)) {
				oldest = r
			}
		}
		if oldest == nil {
			return
		}
		for _, b := range oldest.Spare() {
			dropped = !slices.Contains(oldest.Needed(), b) && os.Remove(s.store.Path(oldest.Job, b)) == nil || dropped
		}
	})
	return dropped
}
