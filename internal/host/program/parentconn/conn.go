package parentconn

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/rpc"
)

// The connection is TCP on loopback, which every system has, and which leaves the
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

// Listener waits for one program. Closing it makes Accept fail with [net.ErrClosed].
type Listener struct {
	*net.TCPListener
	password string
}

// Listen returns a listener for a program that is about to start.
func Listen() (*Listener, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	return &Listener{l, rand.Text()}, err
}

// Env returns the entry for the program's environment.
func (l *Listener) Env() string { return env + "=" + l.Addr().String() + " " + l.password }

// Accept waits for the program, gives it its setup, and closes the listener.
func (l *Listener) Accept(setup Setup) (*rpc.Stream[Order, Report], error) {
	defer l.Close()
	for {
		socket, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if !l.greeted(socket) {
			socket.Close()
			continue
		}
		opening := rpc.NewStream[Setup, int](socket)
		version, _ := opening.Receive() // the first release said something else here
		if err := cmp.Or(checkVersion(version), socket.SetReadDeadline(time.Time{})); err != nil {
			socket.Close()
			return nil, err
		}
		opening.Send(setup)
		return rpc.NewStream[Order, Report](socket), nil
	}
}

func (l *Listener) greeted(socket net.Conn) bool {
	want := append(Stamp(), l.password...)
	got := make([]byte, len(want))
	_ = socket.SetReadDeadline(time.Now().Add(greetingTimeout)) // fails only if the read does
	_, err := io.ReadFull(socket, got)
	return err == nil && subtle.ConstantTimeCompare(got, want) == 1
}

// checkVersion is for a program's protocol. The program is a node, and must have the cluster's.
func checkVersion(version int) error {
	switch {
	case version > link.Version:
		return errors.New("it is built with a later release of phx: upgrade phx, or build it with this release")
	case version < link.Version:
		return errors.New("it is built with an earlier release of phx: upgrade phx in its go.mod, and build it again")
	}
	return nil
}

// Dial is the program's side. It returns nil if phx has not started this process.
func Dial() (*rpc.Stream[Report, Order], Setup, error) {
	addr, password, started := strings.Cut(os.Getenv(env), " ")
	if !started {
		return nil, Setup{}, nil
	}
	if err := os.Unsetenv(env); err != nil { // the program may start programs of its own
		return nil, Setup{}, err
	}
	return dial(addr, password, link.Version)
}

func dial(addr, password string, version int) (*rpc.Stream[Report, Order], Setup, error) {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, Setup{}, err
	}
	_, _ = io.WriteString(socket, stamp+password) // if it fails, so does the rest
	opening := rpc.NewStream[int, Setup](socket)
	opening.Send(version)
	setup, err := opening.Receive()
	if err != nil {
		socket.Close()
		return nil, setup, errors.New("it has hung up, and may be of an earlier release than this program: upgrade phx")
	}
	return rpc.NewStream[Report, Order](socket), setup, nil
}
