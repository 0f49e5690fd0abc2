package link

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/phx-grid/phx/routing/peer"
)

// member listens on loopback, and hands over the links that it gets.
func member(t *testing.T, kinds string, setup ...func(*Endpoint)) (*Endpoint, <-chan *Conn) {
	e, links := endpoint(t, "token", strings.Fields(kinds)...), make(chan *Conn, 1)
	if err := e.Listen("127.0.0.1:0", nil); err != nil {
		t.Fatal(err)
	}
	for _, f := range setup {
		f(e)
	}
	var serving sync.WaitGroup
	serving.Go(func() { e.Serve(t.Context(), func(c *Conn) { links <- c }) })
	t.Cleanup(func() {
		serving.Wait()
		e.Close()
	})
	return e, links
}

// agree demands that both ends have this kind of link, and that it carries a byte.
func agree(t *testing.T, near, far *Conn, want Kind) {
	t.Helper()
	defer near.Close()
	defer far.Close()
	if near.Kind != want || far.Kind != want || near.Direct == nil || far.Direct == nil {
		t.Fatalf("the ends have %s and %s, want a direct %s", near.Kind, far.Kind, want)
	}
	if err := near.writeAndFlush(7); err != nil {
		t.Fatal(err)
	}
	var got [1]byte
	err := far.Direct.Watch(func() error {
		if n, err := far.Read(got[:]); n == 0 {
			return err
		}
		return io.EOF
	})
	if got[0] != 7 {
		t.Errorf("got %v: %v", got, err)
	}
}

func TestMembersShareMemoryIfBothAllowIt(t *testing.T) {
	for _, tc := range []struct {
		dialler, listener string
		want              Kind
	}{
		{"", "", SHM}, {"shm", "shm", SHM}, {"shm quic", "", SHM},
		{"tcp", "", TCP}, {"", "tcp quic", TCP},
		{"shm", "tcp", ""}, {"tcp", "shm", ""},
	} {
		t.Run(tc.dialler+" to "+tc.listener, func(t *testing.T) {
			dialler, _ := member(t, tc.dialler)
			listener, links := member(t, tc.listener)
			near, err := dialler.Dial(t.Context(), peer.ID{}, []string{listener.Addr()}, Member)
			switch {
			case tc.want != "" && err == nil:
				agree(t, near, <-links, tc.want)
			case tc.want != "" || !errors.Is(err, errOnlyShared):
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestInALargeClusterOnlyALinkThatNeedsItSharesMemory(t *testing.T) {
	for _, tc := range []struct {
		dialler, listener string
		need              Need
		want              Kind
		shareable         bool
	}{
		{"", "", Optional, TCP, true}, {"", "", Wanted, SHM, false}, {"", "", Required, SHM, false},
		{"shm", "", Optional, SHM, false}, {"", "shm", Optional, SHM, false},
		{"tcp", "", Wanted, TCP, false}, {"", "tcp", Wanted, TCP, false},
	} {
		dialler, _ := member(t, tc.dialler)
		listener, links := member(t, tc.listener, func(e *Endpoint) { e.shmPolicy.large = func() bool { return true } })
		near, err := dialler.DialMember(t.Context(), "", peer.ID{}, []string{listener.Addr()}, tc.need)
		if err != nil {
			t.Fatal(err)
		}
		far := <-links
		if near.Shareable.Load() != tc.shareable || far.Shareable.Load() != tc.shareable {
			t.Errorf("%+v: the ends are shareable: %v and %v", tc, near.Shareable.Load(), far.Shareable.Load())
		}
		agree(t, near, far, tc.want)
	}
}

func TestALinkThroughAProxyStaysThere(t *testing.T) {
	dialler, _ := member(t, "")
	listener, links := member(t, "")
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var copying sync.WaitGroup
	defer copying.Wait()
	defer proxy.Close()
	copying.Go(func() {
		in, err := proxy.Accept()
		if err != nil {
			return
		}
		defer in.Close()
		// A port that is bound first cannot be the dialler's, as one chosen by connect can.
		bound := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
		if out, err := bound.Dial("tcp", listener.Addr()); err == nil {
			copying.Go(func() { _, _ = io.Copy(out, in); out.Close() })
			_, _ = io.Copy(in, out)
		}
	})
	near, err := dialler.Dial(t.Context(), peer.ID{}, []string{proxy.Addr().String()}, Member)
	if err != nil {
		t.Fatal(err)
	}
	agree(t, near, <-links, TCP)
}
