package link

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing/peer"
)

// port is an endpoint on a network in memory, which hangs up on every link.
type port struct {
	t       *testing.T
	server  *Endpoint
	outside *memnet.Host
	log     bytes.Buffer
	limit   int
}

func atAPort(t *testing.T, f func(*testing.T, *port)) {
	// Go 1.26's race detector crashes when two threads run a bubble's timers at once.
	// Package clustertest sees to that for others, but it imports this one.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		p := &port{t: t, outside: network.Host("outside"), limit: NewPending("", nil).limit}
		var err error
		if p.server, err = New(Config{Token: "token", Network: network.Host("node"), Logger: slog.New(slog.NewTextHandler(&p.log, nil))}); err != nil {
			t.Fatal(err)
		}
		if err := p.server.Listen("", nil); err != nil {
			t.Fatal(err)
		}
		go p.server.Serve(t.Context(), func(c *Conn) { c.Close() })
		f(t, p)
	})
}

// crowd opens connections that say something and then idle. It returns a count of
// those that the node still holds.
func (p *port) crowd(size int, writeAndFlush []byte) (held func() int) {
	var open atomic.Int64
	for range size {
		conn, err := p.outside.Dial(p.t.Context(), p.server.Addr())
		if err != nil {
			p.t.Fatal(err)
		}
		open.Add(1)
		_, _ = conn.Write(writeAndFlush) // the node may have hung up
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			open.Add(-1)
		}()
		synctest.Wait()
	}
	return func() int {
		synctest.Wait()
		return int(open.Load())
	}
}

// join makes a link, and calls meanwhile in the middle of its handshake.
func (p *port) join(meanwhile func()) {
	p.t.Helper()
	member, err := New(Config{Token: "token", Network: p.outside})
	if err != nil {
		p.t.Fatal(err)
	}
	member.identity.tls.VerifyConnection = func(tls.ConnectionState) error {
		meanwhile()
		return nil
	}
	began := time.Now()
	conn, err := member.Dial(p.t.Context(), peer.ID{}, []string{p.server.Addr()}, Member)
	if err != nil || time.Since(began) > 0 {
		p.t.Fatalf("a member waited %v of simulated time: %v", time.Since(began), err)
	}
	conn.Close()
}

// clientHello returns what a dialler says first.
func clientHello(t *testing.T) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, endpoint(t, "other").identity.tls).Handshake() }() // it ends with the pipe
	hello := make([]byte, maxHandshakeBytes)
	n, err := far.Read(hello)
	if err != nil {
		t.Fatal(err)
	}
	return hello[:n]
}

func TestIdleCallersGiveWayToAMember(t *testing.T) {
	for name, writeAndFlush := range map[string][]byte{"silent": nil, "one byte": {22}, "a ClientHello": clientHello(t)} {
		t.Run(name, func(t *testing.T) {
			atAPort(t, func(t *testing.T, p *port) {
				held := p.crowd(p.limit+100, writeAndFlush)
				if held() != p.limit {
					t.Errorf("the node holds %d connections, want %d", held(), p.limit)
				}
				p.join(func() {})
				time.Sleep(handshakeTimeout)
				if held() != 0 {
					t.Errorf("%d connections have outlived the timeout", held())
				}
				if log := p.log.String(); strings.Count(log, "closing the oldest") != 1 || strings.Count(log, "\n") > 2 {
					t.Errorf("it logged:\n%s", log)
				}
			})
		})
	}
}

func TestSilentCallersNeverPushOutAHandshake(t *testing.T) {
	atAPort(t, func(_ *testing.T, p *port) {
		p.join(func() { p.crowd(2*p.limit, nil) })
	})
}

func TestJunkIsRefusedAtOnceAndLoggedOnce(t *testing.T) {
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	// A whole record, with the start of a ClientHello of 60 KiB, which TLS would wait for.
	long := append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xf0, 0}, make([]byte, 0x4000-4)...)
	for name, junk := range map[string][]byte{"noise": noise, "a long handshake": long} {
		t.Run(name, func(t *testing.T) {
			atAPort(t, func(t *testing.T, p *port) {
				if held := p.crowd(100, junk)(); held != 0 || strings.Count(p.log.String(), "\n") != 1 {
					t.Errorf("the node holds %d connections, and logged:\n%s", held, &p.log)
				}
			})
		})
	}
}

func TestABurstOfJoinersAllGetIn(t *testing.T) {
	atAPort(t, func(_ *testing.T, p *port) {
		// All are in the middle of their handshakes at the same time.
		var halfway, done sync.WaitGroup
		joiners := min(400, p.limit)
		halfway.Add(joiners)
		for range joiners {
			done.Go(func() {
				p.join(func() {
					halfway.Done()
					halfway.Wait()
				})
			})
		}
		done.Wait()
	})
}

func TestADismissedDiallerMayTryAgain(t *testing.T) {
	c := &Conn{Stream: &recording{Reader: strings.NewReader("")}}
	if _, err := c.greet(t.Context(), shmPolicy{}); !Unanswered(err) {
		t.Errorf("got %v", err)
	}
}

// deafSocket is a UDP socket on which nothing arrives, as for a forged address.
type deafSocket struct {
	net.PacketConn
	mute *atomic.Bool
}

func (s deafSocket) WriteTo(b []byte, to net.Addr) (int, error) {
	if s.mute.Load() {
		return len(b), nil
	}
	return s.PacketConn.WriteTo(b, to)
}

func (s deafSocket) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		if _, _, err := s.PacketConn.ReadFrom(b); err != nil {
			return 0, nil, err
		}
	}
}

func TestUnfinishedQUICHandshakesAreBoundedAndLetAMemberIn(t *testing.T) {
	server := echoServer(t, "quic")
	g := server.transports[0].(*quicTransport).handshakeLimiter
	pending := func() int {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.total
	}
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var mute atomic.Bool
	deaf := &udpPort{quic.Transport{Conn: deafSocket{socket, &mute}}}
	var dials sync.WaitGroup
	defer dials.Wait()
	defer deaf.close()
	outsider, to := endpoint(t, "other").identity.tls, net.UDPAddrFromAddrPort(server.bound)
	for range 3 * verifyFrom {
		dials.Go(func() { _, _ = deaf.Dial(t.Context(), to, outsider, quicConfig) }) // it cannot succeed
	}
	for tick, deadline := time.Tick(time.Millisecond), time.Now().Add(time.Minute); pending() < verifyFrom; <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("only %d handshakes have begun", pending())
		}
	}
	// The handshakes stay, and the flood ends. Its resends come in bursts, in step with
	// the member's, and quic-go drops first packets while it has 8 to answer.
	mute.Store(true)

	c, err := endpoint(t, "token", "quic").Dial(t.Context(), peer.ID{}, []string{server.Addr()}, Member)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if pending() > verifyFrom {
		t.Errorf("%d handshakes are under way, want at most %d", pending(), verifyFrom)
	}
}

func TestOneHostCannotFillTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newHandshakeLimiter(slog.New(slog.DiscardHandler))
		ctx, endAll := context.WithCancel(t.Context())
		fill := func(host int) (admitted int) {
			from := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(host)}), 1)
			for ; admitted <= maxQUICHandshakes; admitted++ {
				if _, err := g.enter(ctx, &quic.ClientInfo{RemoteAddr: net.UDPAddrFromAddrPort(from)}); errors.Is(err, errTooManyHandshakes) {
					break
				}
			}
			return admitted
		}
		if first, second := fill(0), fill(1); first != limitHostsFrom || second != maxPerHost {
			t.Errorf("two hosts got %d and %d", first, second)
		}
		for host := range 256 {
			fill(host)
		}
		if g.total != maxQUICHandshakes {
			t.Errorf("all hosts got %d", g.total)
		}
		endAll()
		synctest.Wait()
		if g.total != 0 || len(g.byHost) != 0 {
			t.Errorf("%d of %d hosts are still counted", g.total, len(g.byHost))
		}
	})
}

// Users keep their token files, so a token must mean the same in every release.
func TestATokenAlwaysGivesTheSameAuthority(t *testing.T) {
	authority, _ := hex.DecodeString("0b66debcfd11d224ee630b4382d3453ca95526e03b9baf822aed348ec004c15e")
	cert, err := x509.ParseCertificate(endpoint(t, "phx1_TOKEN").identity.tls.Certificates[0].Certificate[0])
	if err != nil || !ed25519.Verify(authority, cert.RawTBSCertificate, cert.Signature) {
		t.Errorf("another authority has signed the certificate (%v)", err)
	}
}
