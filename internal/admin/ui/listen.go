package ui

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// DefaultAddr is where a dashboard listens if it is free.
const DefaultAddr = "127.0.0.1:7480"

// policy lets the page load only what this server has, and turn no text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Listener is the socket of a dashboard, with the names that it goes by.
type Listener struct {
	net.Listener
	names []string
}

// Listen listens on addr, or if that is empty on [DefaultAddr] or else a free port
// of loopback.
func Listen(addr string) (*Listener, error) {
	socket, err := net.Listen("tcp", cmp.Or(addr, DefaultAddr))
	if err != nil && addr == "" {
		socket, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("open the dashboard's port: %w", err)
	}
	l := &Listener{Listener: socket, names: []string{"localhost"}}
	if host, _, _ := net.SplitHostPort(addr); host != "" {
		l.names = append(l.names, strings.ToLower(host))
	}
	if host, err := os.Hostname(); err == nil && l.Public() {
		l.names = append(l.names, strings.ToLower(host))
	}
	return l, nil
}

func (l *Listener) bound() netip.AddrPort { return l.Addr().(*net.TCPAddr).AddrPort() }

// Public reports whether other machines may be able to connect.
func (l *Listener) Public() bool { return !l.bound().Addr().IsLoopback() }

// URL is the page's address for a browser on this machine.
func (l *Listener) URL() string {
	host := l.bound().Addr().Unmap().String()
	if l.bound().Addr().IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(int(l.bound().Port()))) + "/"
}

// answersTo takes a Host header. Any web site can point a name of its own at this
// address, and would then be allowed to read the page. It cannot do that with a
// number. The port is not looked at, because a tunnel changes it.
func (l *Listener) answersTo(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || l.Public()
	}
	return slices.Contains(l.names, strings.ToLower(strings.TrimSuffix(host, ".")))
}

func (l *Listener) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		if !l.answersTo(r.Host) {
			http.Error(w, fmt.Sprintf("The dashboard does not answer to the name %q. Use its IP address, or have it listen on that name.", r.Host), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
