package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/phx-grid/phx/routing/peer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func endpoint(t *testing.T, token string, kinds ...string) *Endpoint {
	t.Helper()
	e, err := New(Config{Token: token, Kinds: kinds})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// echoServer listens on loopback. Each link says who dialled it, and then echoes.
func echoServer(t *testing.T, kinds ...string) *Endpoint {
	t.Helper()
	e := endpoint(t, "token", kinds...)
	if err := e.Listen("127.0.0.1:0", nil); err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	ctx := t.Context()
	wg.Go(func() {
		e.Serve(ctx, func(c *Conn) {
			defer c.Close()
			defer context.AfterFunc(ctx, func() { c.Close() })()
			buf := make([]byte, 1<<16)
			for n := copy(buf, c.Peer[:]); c.writeAndFlush(buf[:n]...) == nil; {
				if n, _ = c.Read(buf); n == 0 {
					return
				}
			}
		})
	})
	t.Cleanup(func() {
		wg.Wait()
		e.Close()
	})
	return e
}

func TestTheBestCommonKindCarriesBytes(t *testing.T) {
	for name, tc := range map[string]struct {
		server, client []string
		want           Kind
	}{
		"both":           {nil, nil, TCP},
		"server has UDP": {[]string{"quic"}, nil, QUIC},
		"client has UDP": {nil, []string{"quic"}, QUIC},
		"server has TCP": {[]string{"tcp"}, []string{"quic", "tcp"}, TCP},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := echoServer(t, tc.server...), endpoint(t, "token", tc.client...)
			c, err := client.Dial(t.Context(), peer.ID{}, []string{server.Addr()}, Query)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			if c.Kind != tc.want || c.Peer != server.ID() {
				t.Errorf("got a %s link to %s", c.Kind, c.Peer)
			}
			sent, id := bytes.Repeat([]byte("0123456789"), 100_000), client.ID()
			said := make(chan error, 1)
			go func() { said <- c.writeAndFlush(sent...) }()
			got := make([]byte, len(id)+len(sent))
			if _, err := io.ReadFull(c, got); err != nil || <-said != nil || !bytes.Equal(got, slices.Concat(id[:], sent)) {
				t.Errorf("the echo differs (%v)", err)
			}
		})
	}
}

func TestAnotherTokenIsRefusedByTheDialler(t *testing.T) {
	for _, kind := range []string{"tcp", "quic"} {
		_, err := endpoint(t, "other", kind).Dial(t.Context(), peer.ID{}, []string{echoServer(t).Addr()}, Query)
		if !errors.Is(err, ErrToken) {
			t.Errorf("over %s: %v, want ErrToken", kind, err)
		}
	}
}

func TestAnotherTokenIsRefusedByTheListener(t *testing.T) {
	for _, kind := range []string{"tcp", "quic"} {
		careless := endpoint(t, "other", kind)
		careless.identity.tls.VerifyConnection = func(tls.ConnectionState) error { return nil }
		if c, err := careless.Dial(t.Context(), peer.ID{}, []string{echoServer(t).Addr()}, Query); err == nil {
			c.Close()
			t.Errorf("over %s it was let in", kind)
		}
	}
}

func TestADeadAddressIsAnotherError(t *testing.T) {
	// Nobody listens at the near end of a connection, and unlike a port that was closed,
	// it is not given to another process meanwhile.
	holder, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", echoServer(t, "tcp").Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	dead := holder.LocalAddr().String()
	_, err = endpoint(t, "token", "tcp").Dial(t.Context(), peer.ID{}, []string{dead}, Query)
	if err == nil || errors.Is(err, ErrToken) || !strings.Contains(err.Error(), "no node answers at "+dead) {
		t.Errorf("got %v", err)
	}
}

func TestARaceIgnoresAddressesThatLeadElsewhere(t *testing.T) {
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()
	self, stranger, wanted := echoServer(t), echoServer(t), echoServer(t)
	c, err := self.Dial(t.Context(), wanted.ID(), []string{mute.Addr().String(), self.Addr(), stranger.Addr(), wanted.Addr()}, Query)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if c.Peer != wanted.ID() {
		t.Errorf("it reached %s", c.Peer)
	}
}

func TestAPortInUseIsAClearError(t *testing.T) {
	for _, kind := range []string{"tcp", "quic"} {
		addr := echoServer(t, kind).Addr()
		if err := endpoint(t, "token").Listen(addr, nil); err == nil || !strings.Contains(err.Error(), "cannot listen on "+addr) {
			t.Errorf("with %s taken: %v", kind, err)
		}
	}
}

func TestSplitAddr(t *testing.T) {
	for addr, want := range map[string]string{
		"": ":7470", "host": "host:7470", "host:1": "host:1", ":0": ":0",
		"::1": "[::1]:7470", "[::1]": "[::1]:7470", "[::1]:2": "[::1]:2",
		"host:http": "", "host:65536": "", "a:b:c": "",
	} {
		got := ""
		if host, port, err := SplitAddr(addr, DefaultPort); err == nil {
			got = joinAddr(host, port)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", addr, got, want)
		}
	}
}

func TestANodeOnTheSameHostIsDialledOverLoopback(t *testing.T) {
	c := Contact{Addrs: []string{"far.invalid:9"}, Host: thisHost(), LoopbackPort: 9}
	if got := c.Candidates(); !slices.Equal(got, []string{"127.0.0.1:9"}) {
		t.Errorf("on the same host: %v", got)
	}
	c.Host++
	if got := c.Candidates(); !slices.Equal(got, c.Addrs) {
		t.Errorf("on another host: %v", got)
	}
}

func TestAQUICDialKeepsTheZoneOfItsAddress(t *testing.T) {
	const addr = "[fe80::1%lab0]:9"
	if got, err := resolveUDP(t.Context(), addr); err != nil || got.String() != addr {
		t.Errorf("it resolves to %v (%v)", got, err)
	}
}
