package phoenix_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const loopback = "127.0.0.1:0"

func start(t testing.TB, cfg phoenix.Config, seeds ...*phoenix.Node) *phoenix.Node {
	t.Helper()
	cfg.Listen, cfg.Token = loopback, "test"
	for _, seed := range seeds {
		cfg.Seeds = append(cfg.Seeds, seed.Addr())
	}
	// The start's context ends here, and the node must live on.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n, err := phoenix.Start(ctx, cfg)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context that only a failing test outlasts.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestDefaults(t *testing.T) {
	a := start(t, phoenix.Config{})
	b := start(t, phoenix.Config{Workers: phoenix.NoWorkers}, a)
	workers := map[string]int{}
	for _, m := range b.Members() {
		workers[m.Name] = m.Workers
		if m.Name == a.Name() && !slices.Contains(m.Addrs, a.Addr()) {
			t.Errorf("a is at %s, and b knows it at %v", a.Addr(), m.Addrs)
		}
	}
	if len(workers) != 2 || workers[a.Name()] < 1 || workers[b.Name()] != 0 {
		t.Errorf("workers by name: %v, want some on %s and none on %s", workers, a.Name(), b.Name())
	}
}

func TestBadConfig(t *testing.T) {
	app := cell.App{Name: "x", Plan: func([]byte) (cell.Plan, error) { return cell.Plan{}, nil }}
	for phrase, cfg := range map[string]phoenix.Config{
		"workers":  {Workers: -2},
		"memory":   {Memory: -1},
		"longer":   {Name: strings.Repeat("n", 65)},
		"printed":  {Name: "a\x1b[2J"},
		"zone":     {Zone: strings.Repeat("z", 256)},
		"Plan":     {Apps: []cell.App{{Name: "x"}}},
		"two apps": {Apps: []cell.App{app, app}},
		"app's":    {Apps: []cell.App{{Name: "a\x1b[2J", Plan: app.Plan}}},
		"pigeon":   {Links: []string{"pigeon"}},
	} {
		cfg.Listen, cfg.Token = loopback, "test"
		if _, err := phoenix.Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func TestTokenIsLookedUp(t *testing.T) {
	cfg := phoenix.Config{Listen: loopback, Seeds: []string{start(t, phoenix.Config{}).Addr()}}
	t.Setenv("PHX_TOKEN", "another")
	if _, err := phoenix.Start(t.Context(), cfg); !errors.Is(err, phoenix.ErrToken) {
		t.Errorf("got %v, want ErrToken", err)
	}
	t.Setenv("PHX_TOKEN", "test\n")
	n, err := phoenix.Start(t.Context(), cfg)
	check(t, err)
	check(t, n.Leave(patient(t)))
}

func TestWatchSeesAMemberComeAndGo(t *testing.T) {
	a := start(t, phoenix.Config{Name: "a"})
	next, stop := iter.Pull(a.Watch(patient(t)))
	defer stop()
	skipTo := func(name string, state phoenix.State) {
		t.Helper()
		for {
			m, ok := next()
			if !ok || m.State == phoenix.Failed {
				t.Fatalf("got %+v, want %s %s", m, name, state)
			}
			if m.Name == name && m.State == state {
				return
			}
		}
	}
	skipTo("a", phoenix.Alive)
	b := start(t, phoenix.Config{Name: "b"}, a)
	skipTo("b", phoenix.Alive)
	check(t, b.Leave(patient(t)))
	skipTo("b", phoenix.Left)
	check(t, a.Close())
	if m, ok := next(); ok {
		t.Errorf("a closed node yields %+v", m)
	}
}

func TestAfterLeave(t *testing.T) {
	n := start(t, phoenix.Config{})
	check(t, n.Leave(patient(t)))
	<-n.Leaving()
	check(t, n.Leave(patient(t)))
	check(t, n.Close())
	if _, err := n.Space("demo"); !errors.Is(err, phoenix.ErrClosed) {
		t.Errorf("Space gave %v, want ErrClosed", err)
	}
}

func TestLeaveAfterClose(t *testing.T) {
	n := start(t, phoenix.Config{})
	check(t, n.Close())
	if err := n.Leave(patient(t)); !errors.Is(err, phoenix.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}

func TestMessageOutlivesItsSender(t *testing.T) {
	ctx := patient(t)
	a := start(t, phoenix.Config{})
	b := start(t, phoenix.Config{}, a)
	from, err := a.Space("demo")
	check(t, err)
	to, err := b.Space("demo")
	check(t, err)
	check(t, from.Send(ctx, 7, 1, []byte("hello")))
	check(t, a.Leave(ctx))
	check(t, to.Assume(ctx, vnode.Of(7)))
	if msg, err := to.Recv(ctx, 1); err != nil || string(msg.Data) != "hello" {
		t.Errorf("got %+v, %v", msg, err)
	}
}
