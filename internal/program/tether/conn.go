package tether

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/link"
)

// The tether is TCP on loopback, which every system has, and which leaves the
// standard streams to the program. env has the address, and a password for one use.
const env = "PHX_PROGRAM"

// stamp begins a program's greeting. The linker keeps it only in a binary that
// can reach [Dial].
const stamp = "THIS PROGRAM CALLS PHOENIX.MAIN"

// Stamp returns bytes that only a program that calls phoenix.Main contains. They
// are spelt otherwise here, so that phx itself is not taken for one.
func Stamp() []byte { return []byte(strings.ToUpper("this program calls phoenix.Main")) }

// greetingTimeout keeps a stray connection from holding up the program's.
const greetingTimeout = 10 * time.Second

// Conn carries messages. Send is safe for concurrent use.
type Conn[Out, In any] struct {
	io.Closer
	in *gob.Decoder

	mu  sync.Mutex
	out *gob.Encoder
}

// NewConn takes over a stream of bytes.
func NewConn[Out, In any](stream io.ReadWriteCloser) *Conn[Out, In] {
	return &Conn[Out, In]{Closer: stream, in: gob.NewDecoder(stream), out: gob.NewEncoder(stream)}
}

// Send reports no failure: a connection that is broken fails the next Receive too.
func (c *Conn[Out, In]) Send(msg Out) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Encode(msg)
}

// Receive waits for the next message.
func (c *Conn[Out, In]) Receive() (msg In, err error) {
	err = c.in.Decode(&msg)
	return msg, err
}

// Listener waits for one program.
type Listener struct {
	listener net.Listener
	password string
}

// Listen returns a listener for a program that is about to start.
func Listen() (*Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Listener{l, rand.Text()}, nil
}

// Env returns the entry for the program's environment.
func (l *Listener) Env() string { return env + "=" + l.listener.Addr().String() + " " + l.password }

// Close makes Accept fail with [net.ErrClosed].
func (l *Listener) Close() error { return l.listener.Close() }

// Accept waits for the program, gives it its setup, and closes the listener.
func (l *Listener) Accept(setup Setup) (*Conn[Order, Report], error) {
	defer l.Close()
	for {
		socket, err := l.listener.Accept()
		if err != nil {
			return nil, err
		}
		c := NewConn[Order, Report](socket)
		h, ok := l.greeted(socket, c)
		if !ok {
			c.Close()
			continue
		}
		if err := h.check(); err != nil {
			c.Close()
			return nil, err
		}
		_ = c.out.Encode(setup) // as in Send
		return c, nil
	}
}

func (l *Listener) greeted(socket net.Conn, c *Conn[Order, Report]) (h hello, ok bool) {
	want := append(Stamp(), l.password...)
	got := make([]byte, len(want))
	_ = socket.SetReadDeadline(time.Now().Add(greetingTimeout)) // fails only if the read does
	if _, err := io.ReadFull(socket, got); err != nil || subtle.ConstantTimeCompare(got, want) != 1 {
		return h, false
	}
	ok = c.in.Decode(&h) == nil && socket.SetReadDeadline(time.Time{}) == nil
	return h, ok
}

func (h hello) check() error {
	switch {
	case h.Version > version || h.Protocol > link.Version:
		return fmt.Errorf("it is built with a later release of phx (protocol %d.%d, and this phx has %d.%d): upgrade phx, or build it with this release",
			h.Protocol, h.Version, link.Version, version)
	case h.Protocol < link.Version:
		return fmt.Errorf("it is built with an earlier release of phx (protocol %d.%d, and this phx has %d.%d): upgrade phx in its go.mod, and build it again",
			h.Protocol, h.Version, link.Version, version)
	}
	return nil
}

// Dial is the program's side. It returns nil if phx has not started this process.
func Dial() (*Conn[Report, Order], Setup, error) {
	addr, password, started := strings.Cut(os.Getenv(env), " ")
	if !started {
		return nil, Setup{}, nil
	}
	if err := os.Unsetenv(env); err != nil { // the program may start programs of its own
		return nil, Setup{}, err
	}
	return dial(addr, password, hello{version, link.Version})
}

func dial(addr, password string, h hello) (_ *Conn[Report, Order], setup Setup, err error) {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, setup, err
	}
	c := NewConn[Report, Order](socket)
	if _, err = io.WriteString(socket, stamp+password); err == nil {
		err = c.out.Encode(h)
	}
	if err == nil {
		err = c.in.Decode(&setup)
	}
	if err != nil {
		c.Close()
		return nil, setup, err
	}
	return c, setup, nil
}
