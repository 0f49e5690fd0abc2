package stream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/clustertest"
)

// chain returns the hosts of three nodes, of which the middle one relays.
func chain(t *testing.T, c *clustertest.Cluster) (nodes []*clustertest.Node, hosts []*Host) {
	c.Setup = func(n *clustertest.Node) {
		h := NewHost(n.Net, n.Members)
		t.Cleanup(h.Close)
		hosts = append(hosts, h)
	}
	nodes = c.Chain("a", "b", "c")
	return nodes, hosts
}

func dial(t *testing.T, from *Host, to *clustertest.Node, service string) *Conn {
	t.Helper()
	conn, err := from.Dial(t.Context(), to.Net.ID(), service)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestEchoOfMoreThanAWindow(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes, hosts := chain(t, c)
		sent := make([]byte, 2*windowBytes+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		for _, to := range []int{0, 2} {
			hosts[to].Handle("echo", func(_ context.Context, c *Conn) { _, _ = io.CopyN(c, c, int64(len(sent))) })
			conn := dial(t, hosts[0], nodes[to], "echo")
			go func() { _, _ = conn.Write(sent) }()
			if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("node %d echoed %d of %d bytes: %v", to, len(got), len(sent), err)
			}
			conn.Close()
		}
		synctest.Wait()
		if left := len(hosts[0].all()) + len(hosts[2].all()); left != 0 {
			t.Errorf("%d closed streams are still kept", left)
		}
	})
}

func TestAWriterWaitsForItsReader(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes, hosts := chain(t, c)
		hangUp := make(chan struct{})
		hosts[1].Handle("deaf", func(context.Context, *Conn) { <-hangUp })
		conn := dial(t, hosts[0], nodes[1], "deaf")
		var writes atomic.Int64
		failure := make(chan error)
		go func() {
			for {
				if _, err := conn.Write(make([]byte, 1000)); err != nil {
					failure <- err
					return
				}
				writes.Add(1)
			}
		}()
		time.Sleep(time.Second)
		synctest.Wait()
		if got, want := writes.Load(), int64(windowBytes/(1000+frameCost)); got != want {
			t.Errorf("%d writes went through, want %d", got, want)
		}
		close(hangUp)
		if err := <-failure; !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("the blocked write got %v", err)
		}
	})
}

func TestHowAStreamEnds(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes, hosts := chain(t, c)
		if _, err := hosts[0].Dial(t.Context(), nodes[2].Net.ID(), "greet"); !errors.Is(err, ErrNoService) {
			t.Errorf("dialling a missing service gave %v", err)
		}
		ended := make(chan struct{}, 2)
		hosts[2].Handle("greet", func(ctx context.Context, c *Conn) {
			_, _ = c.Write([]byte("hello"))
			<-ctx.Done()
			ended <- struct{}{}
		})

		closed := dial(t, hosts[0], nodes[2], "greet")
		closed.Close()
		<-ended
		if _, err := closed.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a read after Close gave %v", err)
		}

		broken := dial(t, hosts[0], nodes[2], "greet")
		time.Sleep(time.Second)
		nodes[2].Kill()
		<-broken.Done()
		if got, err := io.ReadAll(broken); string(got) != "hello" || !errors.Is(err, ErrBroken) {
			t.Errorf("the stream from a killed node gave %q, %v", got, err)
		}
		if _, err := hosts[0].Dial(t.Context(), nodes[2].Net.ID(), "greet"); !errors.Is(err, ErrBroken) {
			t.Errorf("dialling a killed node gave %v", err)
		}
	})
}

func TestFramesAreThoseOfProtocol1(t *testing.T) {
	got := []byte{frameOpen, frameAccept, frameNoService, frameBusy, frameData, frameCredit}
	got = append(got, key{number: 300, dialled: true}.head(frameClose)...)
	if want := []byte{0, 1, 2, 3, 4, 5, 6, 1, 0xac, 2}; !bytes.Equal(got, want) {
		t.Errorf("got % x, want % x", got, want)
	}
}
