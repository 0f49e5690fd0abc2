package detached

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/host/distribution"
)

// loadLog returns the log that a record names, or an empty one and an error. It needs the
// lock, which keeps the file in place.
func (s *Server) loadLog(r *record.Record) (*record.Log, error) {
	if r.Log == nil {
		return &record.Log{}, nil
	}
	data, err := os.ReadFile(s.store.Path(r.Job, *r.Log))
	if err == nil && sha256.Sum256(data) != r.Log.Sum {
		err = errors.New("it is damaged")
	}
	if err != nil {
		return &record.Log{}, fmt.Errorf("cannot read the log of job %s on %s: %w", r.Job, s.node.Name(), files.WithoutPath(err))
	}
	return record.DecodeLog(data)
}

// borrowLog returns another host's copy of a log that could not be loaded here. If there is
// none, the log that it returns says so: the job's result does not depend on it.
func (s *Server) borrowLog(ctx context.Context, r *record.Record, cause error) *record.Log {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	found := make(chan *record.Log, 1)
	cond.FirstToWork(ctx, s.hosts(), maxFetches, func(ctx context.Context, m discovery.Member) error {
		var data bytes.Buffer
		if err := download(ctx, s.node.Net().RPC(), m.ID, fileRequest{r.Job, *r.Log}, func(contents io.Reader) (distribution.Blob, error) {
			return store.Sum(ctx, io.TeeReader(contents, &data))
		}); err != nil {
			return err
		}
		log, err := record.DecodeLog(data.Bytes())
		if err == nil {
			cond.Offer(found, log)
		}
		return err
	})
	select {
	case log := <-found:
		return log
	default:
		log := &record.Log{}
		log.Write(true, fmt.Appendf(nil, "phx: what the job has printed is lost: %v, and no other host has sent a copy\n", cause))
		return log
	}
}
