package distribution

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const maxFetchTries = 4

var errNotOffered = errors.New("its source no longer offers it")

// Offer makes this node a source of a file, for [Service.Fetch], until release is
// called. The file may be removed or replaced meanwhile, but not written to.
func (s *Service) Offer(path string) (b Blob, release func(), err error) {
	src, err := s.openSource(s.life, path, func() {})
	if err != nil {
		return Blob{}, nil, err
	}
	go src.run(func() bool { return false })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offers = append(s.offers, src)
	return src.manifest.Blob, func() {
		defer src.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.offers = slices.DeleteFunc(s.offers, func(other *source) bool { return other == src })
	}, nil
}

func (s *Service) serveFetch(_ context.Context, wanted Blob, stream rpc.Member[order, report]) {
	s.mu.Lock()
	offers := slices.DeleteFunc(slices.Clone(s.offers), func(src *source) bool { return src.manifest.Blob != wanted })
	s.mu.Unlock()
	if len(offers) == 0 {
		return
	}
	var addrs []string
	for _, m := range s.members.Members() {
		if m.ID == stream.Conn.Peer() {
			addrs = m.Addrs
		}
	}
	src := offers[len(offers)-1] // the latest is likely to last longest
	stream.Send(order{Manifest: &src.manifest})
	src.serveReceiver(src.admit(stream.Conn.Peer(), addrs), stream)
}

// Fetch returns the path of a verified and executable copy of a blob that a member
// offers, which may be this node. ctx bounds only the call. Until release is called,
// the copy stays in the cache, and the node passes it on to others that fetch it.
func (s *Service) Fetch(ctx context.Context, b Blob, source peer.ID) (path string, release func(), err error) {
	cache, err := openCache(s.cfg.CacheDir, s.cfg.CacheBytes)
	if err != nil {
		return "", nil, err
	}
	path, unpin, err := cache.pin(ctx, b)
	if err != nil {
		return "", nil, err
	}
	for tries := 1; ; tries++ {
		stop, err := s.fetch(ctx, b, source, path)
		if err == nil {
			return path, func() { stop(); unpin() }, nil
		}
		// If the offer was withdrawn half-way, the source may have another of the same blob.
		if !errors.Is(err, errInterrupted) || tries == maxFetchTries {
			unpin()
			return "", nil, fmt.Errorf("fetch %.12s: %w", b, err)
		}
	}
}

// fetch receives the file from one offer, and then supplies others until stop is called.
func (s *Service) fetch(ctx context.Context, b Blob, source peer.ID, path string) (stop func(), err error) {
	stream, err := serviceFetch.Open(ctx, s.net.RPC(), source, b)
	if err != nil {
		return nil, fmt.Errorf("its source cannot be reached: %w", err)
	}
	outcome := make(chan error, 1)
	stop = cond.Go(s.life, func(ctx context.Context) {
		defer closeWith(ctx, stream.Conn)()
		first, _ := stream.Receive() // empty if the stream has ended
		if m := first.Manifest; m == nil || m.Blob != b || !m.valid() {
			outcome <- errNotOffered
			return
		}
		inv := invitation{Manifest: *first.Manifest, Mode: 0o700}
		s.receive(ctx, stream, inv, func() (place, error) { return filePlace(path), nil }, func(err error) { outcome <- err })
	})
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		stop()
	}
	return stop, err
}
