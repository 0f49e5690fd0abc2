package launch

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/libp2p/go-yamux/v5"
)

// maxStreams bounds the connections in a tunnel, which any user of the host can open.
const maxStreams = 64

// Both ends of an SSH session multiplex its standard input and output, so a
// tunnel needs no forwarding from sshd. The launcher's first stream carries an
// order for each step, and the agent's reports, in JSON. Its later streams lead
// to the node's port, and the agent's streams lead to the launcher's relay.
type (
	order struct {
		Do action `json:"do"`
		// Token and Args come with start. Args are flags of phx join.
		Token string   `json:"token,omitempty"`
		Args  []string `json:"args,omitempty"`
	}
	report struct {
		// Done is leave whenever the node has ended, told to or not.
		Done  action `json:"done"`
		Error string `json:"error,omitempty"`
		// Addr and EndsAtLogout come with start.
		Addr         string `json:"addr,omitempty"`
		EndsAtLogout bool   `json:"ends_at_logout,omitempty"`
	}
	action string
)

const (
	start   action = "start"   // start a node, which leaves when the session ends
	release action = "release" // let the node outlive the session
	leave   action = "leave"
)

// muxSide is [yamux.Client] or [yamux.Server].
type muxSide func(net.Conn, *yamux.Config, func() (yamux.MemoryManager, error)) (*yamux.Session, error)

// multiplex runs one side of a tunnel. It starts two goroutines with spawn, which
// end after the session is closed and their calls of in and out have returned.
func multiplex(side muxSide, in io.Reader, out io.Writer, spawn func(func())) (*yamux.Session, error) {
	// The pipe has the deadlines that yamux needs, and standard input lacks.
	near, far := net.Pipe()
	spawn(func() { pour(far, in, far) })
	spawn(func() { pour(out, far, far) })
	cfg := yamux.DefaultConfig()
	cfg.LogOutput, cfg.MaxIncomingStreams = io.Discard, maxStreams
	return side(near, cfg, nil)
}

func pour(to io.Writer, from io.Reader, then io.Closer) {
	_, _ = io.Copy(to, from) // however it ends, the link that it carried reports it
	then.Close()
}

// forward joins each connection that accept returns to one from dial, until
// accept fails. It returns when all have ended, which ctx forces.
func forward(ctx context.Context, accept func() (net.Conn, error), dial func(context.Context) (net.Conn, error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		from, err := accept()
		if err != nil {
			return
		}
		wg.Go(func() {
			defer from.Close()
			to, err := dial(ctx)
			if err != nil {
				return
			}
			defer context.AfterFunc(ctx, func() { from.Close(); to.Close() })()
			wg.Go(func() { pour(to, from, to) })
			pour(from, to, from)
		})
	}
}

func dialTCP(addr string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", addr) }
}
