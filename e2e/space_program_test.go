//go:build unix

package e2e

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

// The tests of spaces run the test binary again, as a user's program on phoenix.

const (
	programEnv   = "PHX_TEST_PROGRAM" // a programConfig, as JSON
	programToken = "the token of the programs"
	ranks        = 4 // in most scripts
)

type programConfig struct {
	Script          string
	Rank, Ranks     int
	Seed, Advertise []string
}

// startPrograms runs a script in some processes, of which each joins through
// the one before. In a chain they advertise a dead port, so those are the only
// links. It returns once the routes have settled.
func startPrograms(t *testing.T, script string, ranks int, chain bool) (nodes []*node) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	u, cfg := newUser(t), programConfig{Script: script, Ranks: ranks}
	if chain {
		cfg.Advertise = []string{deadPort(t)}
	}
	for cfg.Rank = range ranks {
		encoded, _ := json.Marshal(cfg) // it has only strings and numbers
		cmd := exec.Command(self, "-test.run=^TestProgram$")
		cmd.Env = append([]string{programEnv + "=" + string(encoded)}, u.env...)
		nodes = append(nodes, u.member(startProcess(t, cmd, u.launch)))
		cfg.Seed = []string{nodes[cfg.Rank].Addr}
	}
	awaitRoutes(t, nodes, chain)
	return nodes
}

// awaitRoutes waits until every pair is as many hops apart as the network demands.
func awaitRoutes(t *testing.T, nodes []*node, chain bool) {
	t.Helper()
	for from, n := range nodes {
		o := observer{t, control.Client{Seeds: []string{n.Addr}, Token: programToken}}
		o.until("the routes from "+n.Name, func(s control.Status) bool {
			for _, m := range s.Members {
				to := int(m.Name[0] - 'a')
				want := max(to-from, from-to)
				if !chain {
					want = min(want, 1)
				}
				if m.Hops == nil || *m.Hops != want {
					return false
				}
			}
			return len(s.Members) == len(nodes)
		})
	}
}

// program is one process's side of a script.
type program struct {
	ctx    context.Context
	rank   int
	config phoenix.Config
	node   *phoenix.Node
	space  *vnode.Space
	// peers is the processes' addresses, by rank.
	peers []vnode.ID
}

// TestProgram is the main function of those processes. It prints its address,
// runs its script on SIGUSR1, prints "done", and leaves on SIGTERM.
func TestProgram(t *testing.T) {
	encoded := os.Getenv(programEnv)
	if encoded == "" {
		t.Skip("only runs as a child of the tests of spaces")
	}
	var cfg programConfig
	check(json.Unmarshal([]byte(encoded), &cfg))
	start := make(chan os.Signal, 1)
	signal.Notify(start, syscall.SIGUSR1)
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*patience) // so as not to outlive a test that was killed
	defer cancel()

	p := &program{ctx: ctx, rank: cfg.Rank, config: phoenix.Config{
		Name: string(rune('a' + cfg.Rank)), Listen: loopback, Token: programToken, Seeds: cfg.Seed,
		Advertise: cfg.Advertise, Links: []string{"tcp"}, Workers: phoenix.NoWorkers,
	}}
	p.node = must(phoenix.Start(ctx, p.config))
	p.space = must(p.node.Space("test"))
	fmt.Printf("{\"name\": %q, \"addr\": %q}\n", p.node.Name(), p.node.Addr())

	select {
	case <-start:
	case <-ctx.Done():
		check(ctx.Err())
	}
	for event, err := range p.space.Watch(ctx) {
		if check(err); len(event.Processes) == cfg.Ranks {
			for _, process := range event.Processes {
				p.peers = append(p.peers, process.Self)
			}
			break
		}
	}
	scripts[cfg.Script](p)
	fmt.Println("done")
	<-ctx.Done()
	check(p.node.Leave(context.Background()))
}

// runScript runs a script to its end, in a full mesh and in a chain.
func runScript(t *testing.T, script string) {
	t.Parallel()
	for _, network := range []string{"mesh", "chain"} {
		t.Run(network, func(t *testing.T) {
			nodes := startPrograms(t, script, ranks, network == "chain")
			began := time.Now()
			beginScript(nodes)
			awaitLine(t, "done", nodes)
			t.Logf("the script took %v", time.Since(began))
			awaitRoutes(t, nodes, network == "chain") // the traffic has found no other way
			terminate(nodes...)
		})
	}
}

func beginScript(nodes []*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGUSR1)
	}
}

// awaitLine waits until each of the programs has printed a line.
func awaitLine(t *testing.T, line string, nodes []*node) {
	t.Helper()
	waitFor(t, "all to print "+line, func() bool {
		all := true
		for _, n := range nodes {
			if !n.running() {
				t.Fatalf("%s has exited", n.Name)
			}
			all = all && strings.Contains(n.stdout.String(), "\n"+line+"\n")
		}
		return all
	})
}

// A program fails by a panic, which its test shows.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func demand(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func encodeNumbers(numbers ...uint64) []byte {
	return must(binary.Append(nil, binary.LittleEndian, numbers))
}

func decodeNumbers(data []byte) []uint64 {
	numbers := make([]uint64, len(data)/8)
	must(binary.Decode(data, binary.LittleEndian, numbers))
	return numbers
}
