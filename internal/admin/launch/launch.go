// Package launch starts nodes on other machines, through the user's ssh.
//
// One SSH session does everything for a host (session.go). A shell script reads phx
// from it (bootstrap.go) and runs that as an agent, which starts the node (agent.go).
// The session then carries a tunnel (tunnel.go) to the relay, which is a temporary node
// in the launcher. Every node joins through the relay, which works wherever ssh does,
// and the overlay then makes the direct links that the network allows.
//
// The launcher asks the nodes for their links (reach.go), and releases those that can
// do without the relay. It keeps the tunnels of the rest open (keep.go), also where a
// logout would kill the node. hosts.go reads lists of hosts.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host"
	phxnode "github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/routing/link"
)

// firstRedialPause doubles with each connection to a host that is dropped.
const firstRedialPause = 250 * time.Millisecond

// Config describes a launch. Only Dir, Seeds, Args and Lifetime are optional.
type Config struct {
	// SSH is the command, with the user's options.
	SSH      []string
	Binaries Binaries
	// Dir is where on a host the node's folder is made. The default is the
	// first of the usual places that allows programs and has room.
	Dir string
	// Parallel bounds the hosts that are being set up at once.
	Parallel int
	// Timeout bounds each step on a host.
	Timeout time.Duration

	Token string
	// Seeds are those of the cluster to join, and SeedReached tells that the
	// relay is in it. If not, the nodes have to reach a seed by themselves.
	Seeds       []string
	SeedReached bool
	// Args are flags for each phx join, and Lifetime is their --lifetime.
	Args     []string
	Lifetime time.Duration

	// RelayAddr is where this process reaches the relay, and Members is the relay's view.
	RelayAddr, RelayName string
	Members              func() []discovery.Member

	// Progress gets the number of hosts that have a node or have failed, one call at a time.
	Progress func(done int)
}

// Node is a node that was launched.
type Node struct {
	Host string `json:"host"`
	Name string `json:"name"`
	Addr string `json:"addr"`
	// Outlives is false if either of the next two is true.
	Outlives bool `json:"outlives"`
	// Tunnelled tells that the node reaches its cluster only through the launcher,
	// and EndsAtLogout that its host kills what an SSH session leaves behind.
	Tunnelled    bool `json:"-"`
	EndsAtLogout bool `json:"-"`
}

// Failure is a host that has no node.
type Failure struct {
	Host  string `json:"host"`
	Error string `json:"error"`
}

type node struct {
	Node
	session *session
	oldSSH  bool      // see sshArgs
	joined  time.Time // for the first time
	direct  string    // where this machine reaches it without SSH, if it does
	err     error     // once it is set, the session is closed
}

// Outcome is what has become of the hosts.
type Outcome struct {
	// Seed is an address of the cluster that works from this machine without the
	// relay, or "".
	Seed string `json:"seed"`
	// Nodes and Failed are in the order of the hosts.
	Nodes  []Node    `json:"nodes"`
	Failed []Failure `json:"failed"`
	// Stays tells that the launcher has to stay, and call [Launch.KeepTunnels].
	Stays bool `json:"stays"`
}

// Launch is the nodes that were started, and their SSH sessions.
type Launch struct {
	Outcome
	cfg   Config
	nodes []*node
	slots chan struct{} // has an element for each host that is being set up
}

// ErrNoSeed reports that the nodes could not join the cluster of the seeds.
var ErrNoSeed = errors.New("neither this machine nor any of the hosts reaches a seed")

// Start starts a node on each host that allows it. After an error, the nodes have
// been told to leave. In any case the caller has the relay leave, and then calls
// [Launch.Close].
func Start(ctx context.Context, cfg Config, hosts []string) (*Launch, error) {
	l := &Launch{Outcome: Outcome{Nodes: []Node{}, Failed: []Failure{}}, cfg: cfg, slots: make(chan struct{}, cfg.Parallel)}
	l.name(hosts)
	l.startAll(ctx)
	nodes := l.running()
	isolated := l.findIsolated(ctx, nodes)
	if err := ctx.Err(); err != nil {
		return l, err
	}
	if len(cfg.Seeds) > 0 && !cfg.SeedReached && len(nodes) > 0 && len(isolated) == len(nodes) {
		return l, ErrNoSeed
	}
	// An interrupt must not leave some of them released and others not.
	each(nodes, func(n *node) {
		n.Tunnelled = slices.Contains(isolated, n)
		if n.Outlives = !n.Tunnelled && !n.EndsAtLogout; n.Outlives {
			n.err = n.session.attempt(context.Background(), func() error {
				n.session.step("releasing its node")
				_, err := n.session.ask(request{Do: release})
				return err
			})
		}
	})

	if cfg.SeedReached {
		l.Seed = strings.Join(cfg.Seeds, ",")
	}
	var temporary string // a seed that goes with the launcher
	for _, n := range l.nodes {
		if n.err != nil {
			l.Failed = append(l.Failed, Failure{n.Host, n.err.Error()})
			continue
		}
		if l.Nodes = append(l.Nodes, n.Node); n.Outlives {
			l.Seed = cmp.Or(l.Seed, n.direct)
		} else if !n.Tunnelled {
			temporary = cmp.Or(temporary, n.direct)
		}
	}
	l.Seed = cmp.Or(l.Seed, temporary)
	l.Stays = slices.ContainsFunc(l.running(), l.needsTunnel)
	return l, nil
}

// name calls each node after its host, with a number if that name is taken.
func (l *Launch) name(hosts []string) {
	taken := map[string]bool{}
	for _, m := range l.cfg.Members() {
		taken[m.Name] = true
	}
	for _, host := range hosts {
		machine, err := machineOf(host)
		n := &node{Node: Node{Host: host}, err: err}
		if l.nodes = append(l.nodes, n); err != nil {
			continue
		}
		machine = strings.ToValidUTF8(machine[:min(len(machine), 56)], "") // a name has 64 bytes
		n.Name = machine
		for i := 2; taken[n.Name]; i++ {
			n.Name = fmt.Sprint(machine, "-", i)
		}
		taken[n.Name] = true
	}
}

func (l *Launch) running() []*node {
	return slices.DeleteFunc(slices.Clone(l.nodes), func(n *node) bool { return n.err != nil })
}

func each(nodes []*node, f func(*node)) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { f(n) })
	}
	wg.Wait()
}

func (l *Launch) startAll(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	var mu sync.Mutex
	nodes := l.running()
	done := len(l.nodes) - len(nodes)
	for _, n := range nodes {
		l.slots <- struct{}{}
		wg.Go(func() {
			member, err := l.start(ctx, n)
			<-l.slots // the probe needs no slot, and a firewall can make it slow
			if n.err, n.joined = err, time.Now(); err == nil {
				n.direct = probe(ctx, l.cfg.Token, member)
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			l.cfg.Progress(done)
		})
	}
}

// start returns once the host's node is among the relay's members. more are
// flags that override those of the launch. A connection that is dropped before the
// login is tried again, for the time of one step. A refused login is not, as
// that can lock the account.
func (l *Launch) start(ctx context.Context, n *node, more ...string) (discovery.Member, error) {
	deadline := time.Now().Add(l.cfg.Timeout)
	for pause := firstRedialPause; ; pause *= 2 {
		member, err := l.startOnce(ctx, n, more)
		switch s := n.session; {
		case err == nil, s == nil, ctx.Err() != nil:
			return member, err
		case !n.oldSSH && s.loginFailed(saysTooOld):
			n.oldSSH = true
			continue
		case !s.loginFailed(saysDropped), s.loginFailed(saysRefused), time.Until(deadline) < pause:
			return member, err
		}
		_ = cond.Sleep(ctx, pause/2+rand.N(pause/2)) // at random, as the hosts were dropped together
	}
}

func (l *Launch) startOnce(ctx context.Context, n *node, more []string) (member discovery.Member, err error) {
	if err := ctx.Err(); err != nil {
		return member, err
	}
	s, err := connect(&l.cfg, n.Host, n.oldSSH)
	if err != nil {
		return member, err
	}
	n.session = s
	err = s.attempt(ctx, func() error {
		if err := s.bootstrap(&l.cfg); err != nil {
			return err
		}
		s.step("joining")
		if err := s.openTunnel(l.cfg.RelayAddr); err != nil {
			return err
		}
		args := slices.Concat([]string{"--name", n.Name}, l.cfg.Args, more)
		for _, seed := range l.cfg.Seeds {
			if !onLoopback(seed) {
				args = append(args, "--seed", seed)
			}
		}
		r, err := s.ask(request{Do: start, Token: l.cfg.Token, Args: args})
		if err != nil {
			return err
		}
		n.Addr, n.EndsAtLogout = printable(r.Addr), r.EndsAtLogout
		member, err = l.awaitMember(n)
		return err
	})
	return member, err
}

func (l *Launch) awaitMember(n *node) (discovery.Member, error) {
	for {
		for _, m := range l.cfg.Members() {
			if m.Name == n.Name && m.Role == discovery.Host { // its programs have its name
				return m, nil
			}
		}
		select {
		case <-time.After(pollPause):
		case <-n.session.ssh.Done():
			return discovery.Member{}, errHungUp
		}
	}
}

// probe returns an address at which this machine reaches m, or "".
func probe(ctx context.Context, token string, m discovery.Member) string {
	endpoint, err := link.New(link.Config{Token: token})
	if err != nil {
		return ""
	}
	defer endpoint.Close()
	conn, err := endpoint.Dial(ctx, m.ID, m.Addrs, link.Probe)
	if err != nil {
		return ""
	}
	defer conn.Close()
	return conn.Remote.String()
}

// onLoopback reports whether a seed is a loopback address, which is useless on another
// host.
func onLoopback(seed string) bool {
	host, _, _ := link.SplitAddr(seed, 0) // the node tells what is wrong with a malformed one
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// StartRelay starts the launcher's own node, and completes cfg with it. o has the
// flags that are meant for the hosts, of which the relay heeds only a few.
func (cfg *Config) StartRelay(ctx context.Context, cluster bootstrap.Cluster, o bootstrap.Options) (*phxnode.Node, error) {
	cluster.Named, cfg.Token, cfg.Seeds = nil, cluster.Token.Secret, cluster.Seeds
	own := bootstrap.Options{Notef: o.Notef, Config: phxnode.Config{
		Listen: bootstrap.CallerListen(o.Listen), Workers: phxnode.NoWorkers, LeaveTimeout: 5 * time.Second, SeedWait: o.SeedWait, Logger: o.Logger,
	}}
	relay, err := cluster.Start(ctx, own)
	cfg.SeedReached = err == nil && !cluster.IsNew()
	if link.Unanswered(err) && ctx.Err() == nil {
		o.Notef("no seed answers this machine, so the hosts will try")
		relay, err = bootstrap.Cluster{Token: cluster.Token}.Start(ctx, own)
	}
	if err != nil {
		return nil, err
	}
	cfg.RelayAddr, _ = host.ChildAddrs(relay.Net().Bound())
	cfg.RelayName, cfg.Members = relay.Name(), relay.Membership().Members
	return relay, nil
}
