// Package ui serves the dashboard: one live, read-only page about a cluster.
//
// A [Server] polls the cluster about twice a second, whether or not anybody is
// watching, and keeps bounded curves of what it sees. How jobs and nodes have ended, it reads
// in the cluster's history. Each browser gets the state after every poll, as a server-sent
// event, so a reload loses nothing. The page itself is the plain HTML, CSS and JavaScript
// modules in the folder page.
//
// state.go, nodes.go and jobs.go make that state of the polls and of past.go, feed.go sends
// it, and listen.go has the socket and its checks.
package ui

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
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

// Source is a way into a cluster. It is called by one goroutine at a time.
type Source interface {
	Inspect(context.Context, inspect.Query) (inspect.Cluster, error)
	History(context.Context, history.Query) (history.Page, error)
}

// Server is a running dashboard.
type Server struct {
	http    *http.Server
	feed    feed
	source  Source
	tracker tracker // belongs to the watcher until that has ended

	stopWatching func()
	serving      sync.WaitGroup
}

// Serve shows what source sees on l, until it is closed. ownJob is the ID of the job that
// the caller runs, or "".
func Serve(l *Listener, source Source, ownJob string) *Server {
	s := &Server{source: source}
	s.tracker.OwnJob = ownJob
	s.http = &http.Server{Handler: l.guard(routes(&s.feed)), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	s.serving.Go(func() { _ = s.http.Serve(l) }) // it outlasts passing errors, and ends with Close
	s.stopWatching = cond.Go(context.Background(), s.watch)
	return s
}

func routes(events *feed) http.Handler {
	page, _ := fs.Sub(embedded, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /events", events)
	return mux
}

func (s *Server) watch(ctx context.Context) {
	for {
		extra := time.Duration(len(s.tracker.Nodes)) * extraPerNode
		query := inspect.Query{Grids: true, Job: s.tracker.nextStalledJob(), Timeout: memberTimeout + extra}
		next := time.After(pollEvery + extra)
		switch err := s.poll(ctx, query); {
		case ctx.Err() != nil:
			return
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
			s.tracker.Lost = "no member has answered in time"
		case err != nil:
			s.tracker.Lost = err.Error()
		}
		s.feed.publish(s.tracker.state)
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// poll reads the history last, so that it has the end of what is missing from the snapshots.
func (s *Server) poll(ctx context.Context, query inspect.Query) error {
	ctx, cancel := context.WithTimeout(ctx, query.Timeout+sourceTimeout)
	defer cancel()
	cluster, err := s.source.Inspect(ctx, query)
	if err == nil {
		err = s.readHistory(ctx)
	}
	if err == nil {
		s.tracker.note(time.Now(), query, cluster)
	}
	return err
}

func (s *Server) readHistory(ctx context.Context) error {
	page, err := s.source.History(ctx, s.tracker.past.reader.Query(0))
	if err == nil {
		s.tracker.past.add(time.Now(), page)
	}
	return err
}

// CloseAfterJob is Close for a caller whose job has its end in the history. The page shows that end.
func (s *Server) CloseAfterJob() {
	s.stopWatching()
	ctx, cancel := context.WithTimeout(context.Background(), history.FillTimeout+closeGrace)
	defer cancel()
	if s.readHistory(ctx) == nil {
		s.tracker.Jobs = nextJobs(s.tracker.Jobs, time.Now(), inspect.Query{}, inspect.Cluster{}, &s.tracker.past)
	}
	s.Close(s.tracker.verdict())
}

// Close ends the server. Open pages keep what they show, with endMessage above it,
// which must not be empty.
func (s *Server) Close(endMessage string) {
	s.stopWatching()
	s.tracker.EndMessage = endMessage
	s.feed.publish(s.tracker.state)

	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.serving.Wait()
}
