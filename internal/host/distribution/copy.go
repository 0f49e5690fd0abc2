package distribution

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/rpc"
)

// Delivery is how far a copy has come on one member.
type Delivery struct {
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
	Blob       Blob
	Deliveries []Delivery
}

// Copy puts a file at dest on each of the members, and returns once each has it or
// has failed, or ctx ends. The error is about the copy as a whole.
//
// If dest is a folder on a member, or ends in a slash, the file keeps its name. watch is
// called often, one call at a time, and must neither block nor keep its argument.
func (s *Spreader) Copy(ctx context.Context, path, dest string, to []discovery.Member, watch func(Progress)) (Progress, error) {
	ctx, done, err := s.begin(ctx)
	if err != nil {
		return Progress{}, err
	}
	defer done()
	src, err := s.openSource(ctx, path, func() { watch(Progress{}) })
	if err != nil {
		return Progress{}, err
	}
	var attending sync.WaitGroup
	defer attending.Wait()
	defer src.close()

	inv := invitation{Manifest: src.manifest, Dest: dest, Name: filepath.Base(path), Mode: src.mode}
	for _, m := range to {
		seat := src.admit(m.ID, m.Addrs)
		attending.Go(func() {
			c, err := serviceCopy.Open(src.life, s.net.RPC(), m.ID)
			if err != nil {
				src.drop(seat, fmt.Errorf("it cannot be reached: %w", err))
				return
			}
			src.attend(seat, c, inv)
		})
	}
	p := Progress{Blob: inv.Manifest.Blob, Deliveries: make([]Delivery, len(to))}
	over := false
	src.run(ctx, func() bool {
		over = true
		for i, e := range src.tracker.entries[origin+1:] {
			p.Deliveries[i] = e.report.delivery(to[i])
			over = over && e.finished()
		}
		watch(p)
		return over
	})
	if !over {
		return p, context.Cause(ctx)
	}
	return p, nil
}

func (r report) delivery(m discovery.Member) Delivery {
	d := Delivery{Member: m, Path: r.Path, Have: r.Have, Resumed: r.Found, Done: r.Phase == complete, Kept: r.Kept}
	if r.Refused {
		d.Err = errRefused
	} else if r.Phase == failed {
		d.Err = errors.New(r.Error)
	}
	return d
}

func awaitInvitation(l rpc.Member[report, order]) (invitation, bool) {
	first, err := l.Receive()
	if err != nil || first.Invitation == nil {
		return invitation{}, false
	}
	return *first.Invitation, first.Invitation.Manifest.valid()
}

func (s *Spreader) serveCopy(ctx context.Context, l rpc.Member[report, order]) {
	inv, ok := awaitInvitation(l)
	if !ok {
		return
	}
	if !s.cfg.AcceptCopies {
		l.Send(report{Phase: failed, Refused: true})
		return
	}
	locate := func() (string, error) { return destination(s.cfg.Dir, inv.Dest, inv.Name) }
	s.receive(ctx, l, inv, locate, func(error) {})
}
