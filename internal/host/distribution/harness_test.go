package distribution

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	phxnode "github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/link"
)

// world is a cluster in simulated time. The first letter of a node's name is its site.
type world struct {
	*clustertest.Cluster
	t     *testing.T
	nodes []*node // the first is the source
	// Each node sends through a wire like uplink, and between sites also through trunk.
	uplink wire
	trunk  *wire
	// configure, if set, may change the Config of a node that starts.
	configure func(name string, cfg *Config)

	file    string
	content []byte

	shaping sync.WaitGroup // the connections that are still open, or have packets under way

	mu     sync.Mutex
	siteOf map[string]byte // by IP address
}

type node struct {
	*phxnode.Node
	*Service
	link.Network
	world  *world
	name   string
	uplink wire
}

func simulate(t *testing.T, size int, f func(w *world)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		w := &world{Cluster: c, t: t, uplink: wire{rate: 10e6}, trunk: &wire{}, siteOf: map[string]byte{}}
		t.Cleanup(w.shaping.Wait)
		w.file, w.content = filepath.Join(t.TempDir(), "file"), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(w.content)
		w.write(w.file, w.content)
		f(w)
	})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) write(path string, content []byte) {
	w.t.Helper()
	w.must(os.WriteFile(path, content, 0o600))
}

// start starts nodes, whose addresses rise in that order, and waits until all know all.
func (w *world) start(names string) {
	w.t.Helper()
	for name := range strings.FieldsSeq(names) {
		n := &node{Network: w.Host(name), world: w, name: name, uplink: w.uplink}
		cfg := Config{AcceptCopies: true, Dir: w.t.TempDir(), CacheDir: w.t.TempDir()}
		if w.configure != nil {
			w.configure(name, &cfg)
		}
		var seeds []string
		if len(w.nodes) > 0 {
			seeds = []string{w.nodes[0].Addr()}
		}
		var err error
		n.Node, err = phxnode.New(phxnode.Config{Network: n, Name: name, Seeds: seeds, Token: clustertest.Token, Workers: phxnode.NoWorkers})
		w.must(err)
		w.t.Cleanup(func() { n.Node.Close() })
		n.Service = New(n.Net(), n.Membership(), n.Config().Logger, cfg)
		n.Attach(n.Service)
		w.must(n.Start(w.t.Context()))
		w.nodes = append(w.nodes, n)
	}
	clustertest.Eventually(w.t, "all know all", func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.Members()) < len(w.nodes) })
	})
}

// copy sends the file to all others. midway, if not nil, is called in a goroutine once
// the last of them has a third of it.
func (w *world) copy(ctx context.Context, dest string, midway func()) ([]MemberProgress, error) {
	var running sync.WaitGroup
	defer running.Wait()
	p, err := w.nodes[0].Copy(ctx, w.file, dest, w.others(), func(p Progress) {
		if midway != nil && p.Members != nil && !slices.ContainsFunc(p.Members, func(d MemberProgress) bool { return d.Have < p.Blob.Size/3 }) {
			running.Go(midway)
			midway = nil
		}
	})
	return p.Members, err
}

// deliver is a copy to "copy" that must reach all but the named nodes.
func (w *world) deliver(midway func(), failing ...string) []MemberProgress {
	w.t.Helper()
	members, err := w.copy(w.t.Context(), "copy", midway)
	w.must(err)
	for i, d := range members {
		if fails := slices.Contains(failing, d.Member.Name); fails != (d.Err != nil) || fails == d.Done {
			w.t.Errorf("%s: done is %v, and the error is %v", d.Member.Name, d.Done, d.Err)
		} else if dir := w.nodes[i+1].cfg.Dir; !fails {
			w.holds(filepath.Join(dir, "copy"))
			w.lists(dir, "copy")
		}
	}
	return members
}

func (w *world) holds(path string) {
	w.t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, w.content) {
		w.t.Errorf("%s has %d bytes that are not the file's %d: %v", path, len(got), len(w.content), err)
	}
}

func (w *world) lists(dir string, want ...string) {
	w.t.Helper()
	if got := w.names(dir); !slices.Equal(got, want) {
		w.t.Errorf("the folder has %q, want %q", got, want)
	}
}

func (w *world) names(dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	w.must(err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func (w *world) reset(l *wire) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l.bytes = 0
}

// carried demands that a wire has carried between least and most copies of the file.
func (w *world) carried(what string, by *wire, least, most float64) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	copies := float64(by.bytes) / float64(len(w.content))
	if w.t.Logf("%s has carried %.2f copies", what, copies); copies < least || copies > most {
		w.t.Errorf("want %v to %v", least, most)
	}
}

// wire is a link with a rate in bytes a second, if that is not 0, and a delay.
type wire struct {
	rate  float64
	delay time.Duration
	bytes int
	free  time.Time
}

// carry returns when n bytes that are handed over at some time have arrived.
func (l *wire) carry(at time.Time, n int) time.Time {
	if l.bytes += n; l.rate > 0 {
		if l.free.After(at) {
			at = l.free
		}
		at = at.Add(time.Duration(float64(n) / l.rate * float64(time.Second)))
		l.free = at
	}
	return at.Add(l.delay)
}

func (n *node) Listen(addr string) (net.Listener, error) {
	l, err := n.Network.Listen(addr)
	if err != nil {
		return nil, err
	}
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.world.siteOf[l.Addr().(*net.TCPAddr).IP.String()] = n.name[0]
	return listener{l, n}, nil
}

func (n *node) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return n.shape(n.Network.Dial(ctx, addr))
}

type listener struct {
	net.Listener
	node *node
}

func (l listener) Accept() (net.Conn, error) { return l.node.shape(l.Listener.Accept()) }

// shapedConn delays what is written to it.
type shapedConn struct {
	net.Conn
	node    *node
	packets chan packet
	life    context.Context
	end     context.CancelFunc
}

type packet struct {
	data []byte
	due  time.Time
}

func (n *node) shape(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	c := &shapedConn{Conn: conn, node: n, packets: make(chan packet, 8)}
	c.life, c.end = context.WithCancel(context.Background())
	n.world.shaping.Go(func() {
		defer conn.Close()
		for len(c.packets) > 0 || c.life.Err() == nil {
			select {
			case p := <-c.packets:
				time.Sleep(time.Until(p.due))
				_, _ = conn.Write(p.data)
			case <-c.life.Done():
			}
		}
	})
	return c, nil
}

func (c *shapedConn) Write(p []byte) (n int, err error) {
	for packet := range slices.Chunk(p, 16<<10) {
		if err := c.send(packet); err != nil {
			return n, err
		}
		n += len(packet)
	}
	return n, nil
}

func (c *shapedConn) send(p []byte) error {
	w := c.node.world
	w.mu.Lock()
	due := c.node.uplink.carry(time.Now(), len(p))
	if w.siteOf[c.RemoteAddr().(*net.TCPAddr).IP.String()] != c.node.name[0] {
		due = w.trunk.carry(due, len(p))
	}
	w.mu.Unlock()
	select {
	case c.packets <- packet{bytes.Clone(p), due}:
		return nil
	case <-c.life.Done():
		return net.ErrClosed
	}
}

func (c *shapedConn) Close() error {
	c.end()
	return c.Conn.Close()
}
