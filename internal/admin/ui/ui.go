// Package ui serves the dashboard: one live, read-only page about a cluster.
//
// A [Server] looks at the cluster about twice a second, whether or not anybody is
// watching, and keeps a bounded history. Each browser gets the state after every
// look, as a server-sent event, so a reload loses nothing. The page itself
// is the plain HTML, CSS and JavaScript modules in the folder page.
package ui

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

//go:embed page
var embedded embed.FS

const (
	// A look asks every member, so a larger cluster gets fewer, and more patience.
	lookEvery    = 500 * time.Millisecond
	lookPatience = 700 * time.Millisecond
	lookPerNode  = 5 * time.Millisecond
	// lookTimeout is when a source that does not answer counts as gone.
	lookTimeout = 8 * time.Second
	// closeGrace is what the browsers get to take the last state in.
	closeGrace = time.Second
)

// Source takes one look at a cluster. It is called by one goroutine at a time.
type Source func(context.Context, inspect.Query) (inspect.Cluster, error)

// Server is a running dashboard.
type Server struct {
	http    *http.Server
	feed    *feed
	history *history // the watcher's until it has ended

	stopWatching     context.CancelFunc
	watcher, serving sync.WaitGroup
}

// Serve shows what source sees on l, until Close.
func Serve(l *Listener, source Source) *Server {
	s := &Server{feed: newFeed(), history: &history{}}
	s.http = &http.Server{Handler: l.guard(routes(s.feed)), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	s.serving.Go(func() { _ = s.http.Serve(l) }) // it outlasts passing errors, and ends with Close

	ctx, cancel := context.WithCancel(context.Background())
	s.stopWatching = cancel
	s.watcher.Go(func() { s.watch(ctx, source) })
	return s
}

func routes(events *feed) http.Handler {
	page, _ := fs.Sub(embedded, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /events", events)
	return mux
}

func (s *Server) watch(ctx context.Context, source Source) {
	for {
		crowd := time.Duration(len(s.history.nodes)) * lookPerNode
		query := inspect.Query{Grids: true, Job: s.history.toExplain(), Timeout: lookPatience + crowd}
		next := time.After(lookEvery + crowd)
		look, cancel := context.WithTimeout(ctx, query.Timeout+lookTimeout)
		cluster, err := source(look, query)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			s.history.lose(err)
		default:
			s.history.note(time.Now(), query, cluster)
		}
		s.feed.publish(s.history.state())
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// Close ends the server. Open pages keep what they show, under the sentence farewell.
func (s *Server) Close(farewell string) {
	s.stopWatching()
	s.watcher.Wait()
	last := s.history.state()
	last.Farewell = farewell
	s.feed.publish(last)
	s.feed.end()

	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.serving.Wait()
}
