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
	http     http.Server
	serving  sync.WaitGroup
	joined   atomic.Bool
}

// Serve begins to answer at addr for a node. Call it before the node starts, so that a
// port in use is known in time.
func Serve(addr string, profiles bool, members *discovery.Membership, control *control.Server, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener}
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
	if profiles {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	s.http = http.Server{Handler: mux, ErrorLog: errorLog, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	s.serving.Go(func() { _ = s.http.Serve(s.listener) }) // it ends only with Close
	return s, nil
}

// Addr returns the host:port that it is bound to.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Joined makes the node healthy.
func (s *Server) Joined() { s.joined.Store(true) }

// Leave does nothing, so that the metrics are served while the node leaves.
func (s *Server) Leave(context.Context) error { return nil }

// Close disconnects all clients.
func (s *Server) Close() {
	s.http.Close()
	s.serving.Wait()
}
