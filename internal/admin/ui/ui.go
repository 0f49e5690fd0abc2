// Package ui serves the dashboard: one live, read-only page about a cluster.
//
// A [Server] polls the cluster about twice a second, whether or not anybody is
// watching, and keeps a bounded history. Each browser gets the state after every
// poll, as a server-sent event, so a reload loses nothing. The page itself
// is the plain HTML, CSS and JavaScript modules in the folder page.
//
// history.go, nodes.go and jobs.go make that state of the polls, feed.go sends it, and
// listen.go has the socket and its checks. follow.go is the data source of `phx ui`.
package ui

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
)

//go:embed page
var embedded embed.FS

const (
	// A poll asks every member, so a larger cluster gets fewer, with a longer timeout.
	pollEvery     = 500 * time.Millisecond
	memberTimeout = 700 * time.Millisecond
	extraPerNode  = 5 * time.Millisecond
	// sourceTimeout is when a source that does not answer counts as gone.
	sourceTimeout = 8 * time.Second
	// closeGrace is the time that browsers get to read the last state.
	closeGrace = time.Second
)

// Source polls a cluster once. It is called by one goroutine at a time.
type Source func(context.Context, inspect.Query) (inspect.Cluster, error)

// Server is a running dashboard.
type Server struct {
	http    *http.Server
	feed    feed
	history history // belongs to the watcher until that has ended

	stopWatching func()
	serving      sync.WaitGroup
}

// Serve shows what source sees on l, until Close.
func Serve(l *Listener, source Source) *Server {
	s := &Server{}
	s.http = &http.Server{Handler: l.guard(routes(&s.feed)), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	s.serving.Go(func() { _ = s.http.Serve(l) }) // it outlasts passing errors, and ends with Close
	s.stopWatching = cond.Go(context.Background(), func(ctx context.Context) { s.watch(ctx, source) })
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
		extra := time.Duration(len(s.history.Nodes)) * extraPerNode
		query := inspect.Query{Grids: true, Job: s.history.nextStalledJob(), Timeout: memberTimeout + extra}
		next := time.After(pollEvery + extra)
		poll, cancel := context.WithTimeout(ctx, query.Timeout+sourceTimeout)
		cluster, err := source(poll, query)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			s.history.Lost = err.Error()
		default:
			s.history.note(time.Now(), query, cluster)
		}
		s.feed.publish(s.history.state)
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// Close ends the server. Open pages keep what they show, with endMessage above it,
// which must not be empty.
func (s *Server) Close(endMessage string) {
	s.stopWatching()
	s.history.EndMessage = endMessage
	s.feed.publish(s.history.state)

	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.serving.Wait()
}
