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

// muxSide is [yamux.Client] or [yamux.Server].
type muxSide func(net.Conn, *yamux.Config, func() (yamux.MemoryManager, error)) (*yamux.Session, error)

// multiplex runs one side of a tunnel on an SSH session's standard input and output, so
// that sshd need not allow forwarding. The launcher's first stream carries its requests to
// the agent, and its later ones lead to the node's port. The agent's streams lead to the
// launcher's relay.
//
// It starts two goroutines with spawn. They end after the session is closed and their
// calls of in and out have returned.
func multiplex(side muxSide, in io.Reader, out io.Writer, spawn func(func())) (*yamux.Session, error) {
	// The pipe has the deadlines that yamux needs, and standard input lacks.
	near, far := net.Pipe()
	spawn(func() { copyAndClose(far, in, far) })
	spawn(func() { copyAndClose(out, far, far) })
	cfg := yamux.DefaultConfig()
	cfg.LogOutput, cfg.MaxIncomingStreams = io.Discard, maxStreams
	return side(near, cfg, nil)
}

func copyAndClose(to io.Writer, from io.Reader, then io.Closer) {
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
			wg.Go(func() { copyAndClose(to, from, to) })
			copyAndClose(from, to, from)
		})
	}
}

func dialTCP(addr string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", addr) }
}
