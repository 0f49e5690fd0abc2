package agent

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/rpc"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

const (
	// roleEnv is set in a process that is to be an agent.
	roleEnv = "PHX_LAB_AGENT"
	token   = "the token of the lab"
	tag     = 1
)

// Main returns at once, unless this process was started as an agent. Then it
// serves its parent's calls, and exits.
func Main() {
	if os.Getenv(roleEnv) == "" {
		return
	}
	server := rpc.NewServer()
	if err := server.RegisterName("node", &node{sent: map[vnode.ID]uint64{}, seen: Seen{Inflows: map[vnode.ID]Tally{}}}); err != nil {
		panic(err)
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// node is the agent's side. Its exported methods are called through net/rpc, and
// its goroutines end with the process.
type node struct {
	space   *vnode.Space
	senders sync.WaitGroup
	stopped atomic.Bool

	mu   sync.Mutex
	sent map[vnode.ID]uint64
	seen Seen
}

// Seen is all that an agent has noted.
type Seen struct {
	Inflows  map[vnode.ID]Tally // by sender
	Troubles []string
}

// Config describes an agent's node.
type Config struct {
	Name  string
	Seeds []string
}

func (n *node) Join(cfg Config, self *vnode.ID) error {
	ctx := context.Background()
	member, err := phoenix.Start(ctx, phoenix.Config{
		Name: cfg.Name, Seeds: cfg.Seeds, Token: token, Workers: phoenix.NoWorkers,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		return err
	}
	if n.space, err = member.Space("streams"); err != nil {
		return err
	}
	*self = n.space.Self()
	go n.receive(ctx)
	go func() {
		for m := range member.Watch(ctx) {
			if m.State == phoenix.Failed {
				n.addTrouble("%s failed", m.Name)
			}
		}
	}()
	return nil
}

func (n *node) addTrouble(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.seen.Troubles = append(n.seen.Troubles, fmt.Sprintf(format, args...))
}

func (n *node) receive(ctx context.Context) {
	for {
		m, err := n.space.Recv(ctx, tag)
		if err != nil {
			n.addTrouble("%v", err)
			return
		}
		if got, want := binary.LittleEndian.Uint64(m.Data), n.count(m.From); got != want {
			n.addTrouble("message %d arrived in place of %d", got, want)
			return
		}
	}
}

// count notes an arrival, and returns how many came before it.
func (n *node) count(from vnode.ID) uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	in, now := n.seen.Inflows[from], time.Now()
	n.seen.Inflows[from] = Tally{in.Messages + 1, max(in.LongestGap, now.Sub(cmp.Or(in.last, now))), now}
	return in.Messages
}

// Order asks for numbered messages.
type Order struct {
	To vnode.ID
	Load
}

// Stream sends until Stop.
func (n *node) Stream(o Order, _ *struct{}) error {
	n.senders.Go(func() {
		for data := make([]byte, o.Bytes); !n.stopped.Load(); time.Sleep(o.Pause) {
			if err := n.send(o.To, data); err != nil {
				n.addTrouble("%v", err)
				return
			}
		}
	})
	return nil
}

func (n *node) send(to vnode.ID, data []byte) error {
	n.mu.Lock()
	binary.LittleEndian.PutUint64(data, n.sent[to])
	n.sent[to]++
	n.mu.Unlock()
	return n.space.Send(context.Background(), to, tag, data)
}

// Deliver sends one message, and times it until it is known to have arrived.
func (n *node) Deliver(o Order, took *time.Duration) error {
	data, start := make([]byte, o.Bytes), time.Now()
	if err := n.send(o.To, data); err != nil {
		return err
	}
	err := n.space.Flush(context.Background())
	*took = time.Since(start)
	return err
}

// Stop ends all streams, and tells how many messages each has had.
func (n *node) Stop(_ struct{}, sent *map[vnode.ID]uint64) error {
	n.stopped.Store(true)
	n.senders.Wait()
	*sent = n.sent
	return nil
}

// Spin keeps that many goroutines busy until the process ends.
func (*node) Spin(goroutines int, _ *struct{}) error {
	for range goroutines {
		go func() {
			for i := 0; ; i++ {
			}
		}()
	}
	return nil
}

func (n *node) Seen(_ struct{}, seen *Seen) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	*seen = Seen{maps.Clone(n.seen.Inflows), slices.Clone(n.seen.Troubles)}
	return nil
}
