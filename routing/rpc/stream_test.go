package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/rpc"
)

type caller = rpc.Member[string, string]

func offer(n *clustertest.Node, name string, serve func(context.Context, caller)) {
	rpc.Service[rpc.None, string, string]{Name: name}.Handle(n.Net.RPC(), func(ctx context.Context, _ rpc.None, c caller) { serve(ctx, c) })
}

func open(t *testing.T, from, to *clustertest.Node, name string) (caller, error) {
	return rpc.Service[rpc.None, string, string]{Name: name}.Open(t.Context(), from.Net.RPC(), to.Net.ID(), rpc.None{})
}

func dial(t *testing.T, from, to *clustertest.Node, name string) *rpc.Conn {
	t.Helper()
	stream, err := open(t, from, to, name)
	if err != nil {
		t.Fatal(err)
	}
	return stream.Conn
}

func TestEchoOfMoreThanAWindow(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("a", "b", "c")
		sent := make([]byte, 2*rpc.WindowBytes+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		for _, to := range []int{0, 2} {
			offer(nodes[to], "echo", func(_ context.Context, c caller) { _, _ = io.CopyN(c.Conn, c.Conn, int64(len(sent))) })
			conn := dial(t, nodes[0], nodes[to], "echo")
			go func() { _, _ = conn.Write(sent) }()
			if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("node %d echoed %d of %d bytes: %v", to, len(got), len(sent), err)
			}
			conn.Close()
		}
		synctest.Wait()
		if left := nodes[0].Net.RPC().OpenStreams() + nodes[2].Net.RPC().OpenStreams(); left != 0 {
			t.Errorf("%d closed streams are still kept", left)
		}
	})
}

func TestAWriterWaitsForItsReader(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("a", "b", "c")
		hangUp := make(chan struct{})
		offer(nodes[1], "deaf", func(context.Context, caller) { <-hangUp })
		conn := dial(t, nodes[0], nodes[1], "deaf")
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
		if got, want := writes.Load(), int64(rpc.WindowBytes/1000); got != want {
			t.Errorf("%d writes went through, want %d", got, want)
		}
		close(hangUp)
		if err := <-failure; !errors.Is(err, rpc.ErrGone) {
			t.Errorf("the blocked write got %v", err)
		}
	})
}

func TestHowAStreamEnds(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("a", "b", "c")
		if _, err := open(t, nodes[0], nodes[2], "greet"); !errors.Is(err, rpc.ErrNoService) {
			t.Errorf("dialling a missing service gave %v", err)
		}
		ended := make(chan struct{}, 2)
		offer(nodes[2], "greet", func(ctx context.Context, c caller) {
			_, _ = c.Conn.Write([]byte("hello"))
			<-ctx.Done()
			ended <- struct{}{}
		})

		closed := dial(t, nodes[0], nodes[2], "greet")
		closed.Close()
		<-ended
		if _, err := closed.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a read after Close gave %v", err)
		}

		broken := dial(t, nodes[0], nodes[2], "greet")
		time.Sleep(time.Second)
		nodes[2].Kill()
		<-broken.Done()
		if got, err := io.ReadAll(broken); string(got) != "hello" || !errors.Is(err, rpc.ErrGone) {
			t.Errorf("the stream from a killed node gave %q, %v", got, err)
		}
		if _, err := open(t, nodes[0], nodes[2], "greet"); !errors.Is(err, rpc.ErrGone) {
			t.Errorf("dialling a killed node gave %v", err)
		}
	})
}

func TestWhatALeaverHasWrittenArrives(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("a", "b", "c")
		last, written := strings.Repeat("\xff", rpc.WindowBytes/2), make(chan struct{})
		offer(nodes[2], "last words", func(_ context.Context, c caller) {
			c.Send(last)
			close(written)
		})
		stream, err := open(t, nodes[0], nodes[2], "last words")
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		<-written
		if err := nodes[2].Leave(); err != nil {
			t.Fatal(err)
		}
		c.Converge()
		if got, err := stream.Receive(); got != last {
			t.Errorf("got %d of %d bytes: %v", len(got), len(last), err)
		}
		if _, err := stream.Receive(); !errors.Is(err, rpc.ErrGone) {
			t.Errorf("after the last message: %v", err)
		}
	})
}

func TestStreamsOpenAgainAfterAPartition(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Mesh("a", "b")
		offer(nodes[1], "echo", func(_ context.Context, c caller) { _, _ = io.Copy(c.Conn, c.Conn) })
		for range 3 {
			stream, err := open(t, nodes[0], nodes[1], "echo")
			if err != nil {
				t.Fatal(err)
			}
			stream.Send("hello")
			if got, err := stream.Receive(); got != "hello" {
				t.Fatalf("got %q, %v", got, err)
			}
			c.Cut("a", "b")
			stream.Send("lost")
			if got, err := stream.Receive(); !errors.Is(err, rpc.ErrGone) {
				t.Fatalf("across the cut: %q, %v", got, err)
			}
			stream.Close()
			time.Sleep(10 * time.Second)
			c.Heal("a", "b")
			c.Converge()
		}
	})
}

func TestAMessageThatIsTooLongFailsItsStream(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	stream := rpc.NewStream[[]byte, rpc.None](near)
	stream.Send(make([]byte, 33<<20))
	if _, err := stream.Receive(); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("got %v", err)
	}
}

func TestAnOpeningThatIsGivenUpLeavesNothingBehind(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Mesh("a", "b")
		service := rpc.Service[rpc.None, string, string]{Name: "wait"}
		offer(nodes[1], service.Name, func(ctx context.Context, _ caller) { <-ctx.Done() })
		for i := range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			if i%2 == 0 {
				cancel()
			}
			go cancel()
			if stream, err := service.Open(ctx, nodes[0].Net.RPC(), nodes[1].Net.ID(), rpc.None{}); err == nil {
				stream.Close()
			}
		}
		time.Sleep(time.Second)
		for _, n := range nodes {
			if left := n.Net.RPC().OpenStreams(); left != 0 {
				t.Errorf("%s still keeps %d streams", n.Name, left)
			}
		}
	})
}

func TestANodeWithTooManyStreamsDoesNotSeemGone(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		n := c.Start("a", nil)
		offer(n, "wait", func(ctx context.Context, _ caller) { <-ctx.Done() })
		var last *rpc.Conn
		for range rpc.MaxStreams {
			last = dial(t, n, n, "wait")
		}
		if _, err := open(t, n, n, "wait"); err == nil || !strings.Contains(err.Error(), "too many streams") {
			t.Errorf("beyond the limit: %v", err)
		}
		last.Close()
		time.Sleep(time.Second)
		dial(t, n, n, "wait")
	})
}

func TestALeaverDoesNotWaitForACrashedNodeThatItOwesNothing(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Mesh("leaver", "crasher", "other")
		offer(nodes[1], "short", func(context.Context, caller) {})
		dial(t, nodes[0], nodes[1], "short").Close()
		nodes[0].Members.SetLeaving()
		time.Sleep(time.Second)
		nodes[1].Kill()
		if err := nodes[0].Members.Leave(t.Context()); err != nil {
			t.Fatal(err)
		}
		if members := nodes[0].Members.Members(); len(members) != 3 {
			t.Errorf("the leave has lasted until the crash was known: the members are %v", members)
		}
	})
}
