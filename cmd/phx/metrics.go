package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/admin/metrics"
	"github.com/phx-grid/phx/internal/extend"
)

// metricsFlags are a part of [nodeFlags].
type metricsFlags struct {
	addr     httpAddr
	profiles bool
}

func (f *metricsFlags) register(flags *pflag.FlagSet) {
	flags.Var(&f.addr, "metrics", "serve Prometheus metrics and a health check over HTTP, such as at :9470")
	flags.BoolVar(&f.profiles, "pprof", false, "serve Go's profiles at the address of --metrics too")
}

// httpAddr is where the metrics or a dashboard listen.
type httpAddr string

func (a *httpAddr) Type() string   { return "host:port" }
func (a *httpAddr) String() string { return string(*a) }

func (a *httpAddr) Set(s string) error {
	_, port, err := net.SplitHostPort(s)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("want host:port, such as 127.0.0.1:9470, or :9470 for every interface")
	}
	*a = httpAddr(s)
	return nil
}

// serveMetrics adds what the flags ask for to the services of a node that is about
// to start. The caller tells started whether it has.
func (c *cli) serveMetrics(f metricsFlags, ext *extend.Options) (started func(bool), _ error) {
	if f.addr == "" && f.profiles {
		return nil, usageError{errors.New("--pprof needs --metrics, whose address it shares")}
	}
	if f.addr == "" {
		return func(bool) {}, nil
	}
	server, err := metrics.Listen(string(f.addr), f.profiles)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	attach := ext.Attach
	ext.Attach = func(p extend.Parts) []extend.Service {
		services := []extend.Service{server} // the first is closed last
		if attach != nil {
			services = append(services, attach(p)...)
		}
		server.Serve(p)
		return services
	}
	return func(ok bool) {
		if !ok {
			server.Close()
			return
		}
		server.Joined()
		c.console.printf("metrics are at http://%s/metrics", server.Addr())
	}, nil
}
