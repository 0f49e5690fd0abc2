// Package metrics serves a node's figures to Prometheus, with a health check and, if
// asked, Go's profiles. Only the command imports it, so that users' programs do not
// link the Prometheus client.
//
// server.go has the HTTP routes, and collector.go turns a snapshot into metrics.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
)

const (
	maxScrapes = 4
	// A client that sends nothing for so long is disconnected.
	headerTimeout = 10 * time.Second
	idleTimeout   = 5 * time.Minute
)

// Server is a service of its node.
type Server struct {
	listener net.Listener
	profiles bool
	http     http.Server
	serving  sync.WaitGroup
	joined   atomic.Bool
}

// Listen binds addr, so that a port in use is known before the node starts.
func Listen(addr string, profiles bool) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &Server{listener: listener, profiles: profiles}, nil
}

// Addr returns the host:port that it is bound to.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Serve begins to answer for a node.
func (s *Server) Serve(members *discovery.Membership, control *control.Server, log *slog.Logger) {
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{members, control}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case members.Self().State == discovery.Leaving:
			http.Error(w, "leaving", http.StatusServiceUnavailable)
		case !s.joined.Load():
			http.Error(w, "joining", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	if s.profiles {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	s.http = http.Server{Handler: mux, ErrorLog: errorLog, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	s.serving.Go(func() { _ = s.http.Serve(s.listener) }) // it ends only with Close
}

// Joined makes the node healthy.
func (s *Server) Joined() { s.joined.Store(true) }

// Leave does nothing, so that the metrics are served while the node leaves.
func (s *Server) Leave(context.Context) error { return nil }

// Close disconnects all clients. It may be called again, and without Serve.
func (s *Server) Close() {
	s.http.Close()
	s.listener.Close()
	s.serving.Wait()
}
