package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/admin/metrics"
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

// listen takes the port of --metrics. It returns nil if that is not given.
func (f metricsFlags) listen() (*metrics.Server, error) {
	if f.addr == "" && f.profiles {
		return nil, usageError{errors.New("--pprof needs --metrics, whose address it shares")}
	}
	if f.addr == "" {
		return nil, nil
	}
	server, err := metrics.Listen(string(f.addr), f.profiles)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	return server, nil
}
