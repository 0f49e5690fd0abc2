package dht

import (
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/phx-grid/phx/phoenix"
)

// The test is here because this package has all the libraries that might speak:
// quic-go, memberlist and libp2p. They write to the process's standard error, so the
// nodes run in a process of their own.
func TestTheLibraryIsSilentWithoutALogger(t *testing.T) {
	const modeEnv = "PHX_TEST_LOGGER"
	if mode := os.Getenv(modeEnv); mode != "" {
		haveTrouble(t, mode == "given")
		os.Exit(0) // or the test would print that it has passed
	}
	t.Parallel()
	output := func(mode string) string {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		cmd.Env = []string{modeEnv + "=" + mode} // without the libraries' own switches
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return string(out)
	}
	logged := make(chan string)
	go func() { logged <- output("given") }()
	if out := output("none"); out != "" {
		t.Errorf("without a logger, the nodes wrote:\n%s", out)
	}
	out := <-logged
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, `{"time":`) {
			t.Errorf("this did not go through the logger: %s", line)
		}
	}
	if !strings.Contains(out, "memberlist: ") {
		t.Errorf("the logger was told only:\n%s", out)
	}
}

// haveTrouble has nodes meet over QUIC, turn a stranger away, and lose their rendezvous
// and one of their number.
func haveTrouble(t *testing.T, logged bool) {
	slog.SetLogLoggerLevel(slog.LevelDebug) // so that any use of the default logger shows
	rendezvous := serve(t, loopback)
	var nodes []*phoenix.Node
	cfg := config(rendezvous.cluster("lab"), "")
	if cfg.Links = []string{"quic"}; logged {
		cfg.Logger = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	for range 3 {
		n, err := phoenix.Start(t.Context(), cfg)
		check(t, err)
		defer n.Close()
		nodes = append(nodes, n)
	}
	cfg.Rendezvous, cfg.Seeds, cfg.Token = nil, []string{nodes[0].Addr()}, "another"
	if _, err := phoenix.Start(t.Context(), cfg); err == nil {
		t.Fatal("a stranger has joined")
	}
	waitFor(t, "all to meet", func() bool { return len(nodes[0].Members()) == 3 })
	rendezvous.Close()
	nodes[2].Close()
	waitFor(t, "the crash to be noticed", func() bool { return len(nodes[0].Members()) == 2 })
	check(t, nodes[1].Leave(t.Context()))
}
