package link

import (
	"context"
	"sync/atomic"
	"testing"
)

// losesFirst is a transport whose first dial gets no reply.
type losesFirst struct {
	transport
	dialled atomic.Bool
}

func (l *losesFirst) dial(ctx context.Context, addr string, connected func()) (*Conn, error) {
	if !l.dialled.Swap(true) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return l.transport.dial(ctx, addr, connected)
}

func TestALostSYNDoesNotLeaveTheLinkToQUIC(t *testing.T) {
	server, dialler := echoServer(t), endpoint(t, "token")
	dialler.transports[0] = &losesFirst{transport: dialler.transports[0]}
	conn, err := dialler.Dial(t.Context(), server.ID(), []string{server.Addr()}, Query)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if conn.Kind != TCP {
		t.Errorf("the link is %s", conn.Kind)
	}
}
