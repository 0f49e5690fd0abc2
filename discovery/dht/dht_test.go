package dht

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	loopback = "127.0.0.1:0"
	secret   = "test"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(45 * time.Second)
	for tick := time.Tick(10 * time.Millisecond); !done(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func serve(t *testing.T, listen string, peers ...string) *Server {
	t.Helper()
	s, err := Serve(t.Context(), ServerConfig{Listen: listen, Peers: peers})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *Server) cluster(name string) Cluster { return Cluster{name, []string{s.Addr()}} }

func config(c Cluster, name string) phoenix.Config {
	return phoenix.Config{Listen: loopback, Token: secret, Name: name, Rendezvous: c}
}

func start(t *testing.T, c Cluster, name string) *phoenix.Node {
	t.Helper()
	n, err := phoenix.Start(t.Context(), config(c, name))
	check(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

func wantMembers(t *testing.T, n *phoenix.Node, want ...string) {
	t.Helper()
	var names []string
	for _, m := range n.Members() {
		names = append(names, m.Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		t.Fatalf("%s has the members %v, want %v", n.Name(), names, want)
	}
}

func waitForOneCluster(t *testing.T, nodes ...*phoenix.Node) {
	t.Helper()
	for _, n := range nodes {
		waitFor(t, n.Name()+" to know all", func() bool { return len(n.Members()) == len(nodes) })
	}
}

func open(t *testing.T, c Cluster) *directory {
	t.Helper()
	d, err := openDirectory(c, secret)
	check(t, err)
	t.Cleanup(d.close)
	return d
}

func list(t *testing.T, d *directory, own *link.Contact) []record {
	t.Helper()
	records, err := d.exchange(t.Context(), own)
	check(t, err)
	return records
}

// silentAddr takes connections and never says a word, like a machine that is off.
func silentAddr(t *testing.T) string {
	l, err := net.Listen("tcp", loopback)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestNameOutlivesItsFounders(t *testing.T) {
	t.Parallel()
	lab := serve(t, loopback).cluster("lab")
	a, b := start(t, lab, "a"), start(t, lab, "b")
	wantMembers(t, b, "a", "b")
	check(t, a.Leave(t.Context()))
	c := start(t, lab, "c")
	wantMembers(t, c, "b", "c")
	check(t, errors.Join(b.Close(), c.Close()))

	d := start(t, lab, "d")
	wantMembers(t, d, "d")
	if seed, err := lab.Seed(t.Context(), secret); seed != d.Addr() {
		t.Fatalf("the seed is %q (%v), want %s", seed, err, d.Addr())
	}
}

func TestMemberIsFoundAmongDeadRecords(t *testing.T) {
	t.Parallel()
	lab, silent := serve(t, loopback).cluster("lab"), silentAddr(t)
	start(t, lab, "a")
	const dead = 60
	for i := range dead {
		d := open(t, lab)
		list(t, d, &link.Contact{ID: peer.ID{1: byte(i + 1)}, Addrs: []string{silent}}) // IDs that sort first
		d.close()
	}
	if n := len(list(t, open(t, lab), nil)); n != dead+1 {
		t.Fatalf("%d records are listed, want %d", n, dead+1)
	}
	wantMembers(t, start(t, lab, "b"), "a", "b")
}

func TestSimultaneousStartsMakeOneCluster(t *testing.T) {
	t.Parallel()
	lab := serve(t, loopback).cluster("lab")
	nodes, errs := make([]*phoenix.Node, 6), make([]error, 6)
	var starting sync.WaitGroup
	for i := range nodes {
		starting.Go(func() {
			if nodes[i], errs[i] = phoenix.Start(t.Context(), config(lab, fmt.Sprint(i))); errs[i] == nil {
				t.Cleanup(func() { nodes[i].Close() })
			}
		})
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	waitForOneCluster(t, nodes...)
}

func TestGroupsMergeOnceTheirRendezvousAreJoined(t *testing.T) {
	t.Parallel()
	east, west := serve(t, loopback), serve(t, loopback)
	a, b := start(t, east.cluster("lab"), "a"), start(t, east.cluster("lab"), "b")
	c, d := start(t, west.cluster("lab"), "c"), start(t, west.cluster("lab"), "d")
	wantMembers(t, d, "c", "d")
	serve(t, loopback, east.Addr(), west.Addr())
	waitForOneCluster(t, a, b, c, d)
}

func TestAnyOfJoinedRendezvousWillDo(t *testing.T) {
	t.Parallel()
	first := serve(t, loopback)
	second := serve(t, loopback, first.Addr())
	start(t, second.cluster("lab"), "a")
	check(t, second.Close())
	wantMembers(t, start(t, Cluster{"lab", []string{second.Addr(), first.Addr()}}, "b"), "a", "b")
}

func TestMembersReturnToARestartedRendezvous(t *testing.T) {
	t.Parallel()
	s := serve(t, loopback)
	a := start(t, s.cluster("lab"), "a")
	check(t, s.Close())
	s = serve(t, s.Addr())
	d := open(t, s.cluster("lab"))
	waitFor(t, "the member to return", func() bool { return len(list(t, d, nil)) == 1 })
	if seed, err := s.cluster("lab").Seed(t.Context(), secret); seed != a.Addr() {
		t.Fatalf("the seed is %q (%v), want %s", seed, err, a.Addr())
	}
}

func TestAnotherNameAtAStaleAddressIsNotJoined(t *testing.T) {
	t.Parallel()
	s := serve(t, loopback)
	blue := start(t, s.cluster("blue"), "blue")
	list(t, open(t, s.cluster("red")), &link.Contact{ID: peer.ID{1}, Addrs: []string{blue.Addr()}})
	began := time.Now()
	if seed, err := s.cluster("red").Seed(t.Context(), secret); !errors.Is(err, ErrNoMember) {
		t.Fatalf("the seed is %q (%v), want none", seed, err)
	}
	if took := time.Since(began); took < outagePause+shortestPause {
		t.Errorf("the search ended after %v, too soon for members to return to a rendezvous that has restarted", took)
	}
	wantMembers(t, start(t, s.cluster("red"), "red"), "red")
	wantMembers(t, blue, "blue")
}

func TestOnlySealedRecordsCount(t *testing.T) {
	t.Parallel()
	lab := serve(t, loopback).cluster("lab")
	own, outsider := open(t, lab), open(t, lab)
	other, err := deriveKeys("another token", lab.Name)
	check(t, err)
	if slices.Equal(other.lookup, own.keys.lookup) {
		t.Fatal("the key does not depend on the token")
	}
	outsider.keys.sealer = other.sealer
	list(t, outsider, &link.Contact{ID: peer.ID{1}, Addrs: []string{"127.0.0.1:1"}})

	contact := link.Contact{ID: peer.ID{2}, Addrs: []string{"127.0.0.1:2", "[::1]:2"}, Host: 3, LoopbackPort: 2}
	list(t, own, &contact)
	records := list(t, own, &contact) // a renewal is no second record
	if want := []record{{contact, true}}; fmt.Sprint(records) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", records, want)
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	s := serve(t, loopback)
	node := start(t, s.cluster("lab"), "a")
	for phrase, c := range map[string]Cluster{
		"no name":        {"", []string{s.Addr()}},
		"no rendezvous":  {"lab", nil},
		"give host:port": {"lab", []string{"127.0.0.1:port"}},
		"something else": {"lab", []string{node.Addr()}},
	} {
		if _, err := phoenix.Start(t.Context(), config(c, "b")); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v: %v, want an error with %q", c, err, phrase)
		}
	}
	if _, err := Serve(t.Context(), ServerConfig{Listen: s.Addr()}); err == nil || !strings.Contains(err.Error(), s.Addr()) {
		t.Errorf("a port in use: %v", err)
	}
}

func TestARendezvousBoundsTheStreamsOfAConnection(t *testing.T) {
	d, err := openDirectory(serve(t, loopback).cluster("lab"), secret)
	check(t, err)
	defer d.close()
	reached, err := d.host.reachAll(t.Context(), d.named)
	check(t, err)
	for range maxStreams + 1 {
		s, err := d.host.Network().NewStream(t.Context(), reached[0])
		if err == nil {
			_, err = s.Read(make([]byte, 1)) // one that is taken begins with a greeting
		}
		if err != nil {
			return
		}
	}
	t.Errorf("it has taken more than %d streams", maxStreams)
}
