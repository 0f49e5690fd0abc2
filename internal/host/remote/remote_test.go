//go:build unix

package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startMember returns a node that runs commands, and a way to have it run a script.
func startMember(t *testing.T) (*node.Node, func(script string, args ...string) *Command) {
	n, err := node.New(node.Config{Listen: "127.0.0.1:0", Token: "test"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	n.Attach(Serve(n, false))
	if err := n.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return n, func(script string, args ...string) *Command {
		cmd, err := Start(t.Context(), n.Net().RPC(), n.Net().ID(), append([]string{"sh", "-c", script}, args...), nil)
		if err != nil {
			t.Fatal(err)
		}
		return cmd
	}
}

func TestASlowReaderHoldsTheCommandUpAndLosesNothing(t *testing.T) {
	_, run := startMember(t)
	const size = 16 << 20
	finished := filepath.Join(t.TempDir(), "finished")
	cmd := run(`head -c 16777216 /dev/zero; touch "$0"`, finished)
	read := 0
	exit, err := cmd.Wait(child.WriterFunc(func(p []byte) error {
		if _, err := os.Stat(finished); err == nil && read < size/2 {
			t.Fatalf("the command has finished with only %d bytes read", read)
		}
		if read == 0 { // others are not held up
			var out bytes.Buffer
			if _, err := run("head -c 16777216 /dev/zero").Wait(&out, io.Discard); err != nil || out.Len() != size {
				t.Fatalf("another command gave %d bytes: %v", out.Len(), err)
			}
		}
		read += len(p)
		return nil
	}), io.Discard)
	if err != nil || exit.Code != 0 || read != size {
		t.Errorf("got %d bytes, %v, %v", read, exit, err)
	}
}

func TestInput(t *testing.T) {
	n, _ := startMember(t)
	run := func(stdin io.Reader, args ...string) *Command {
		cmd, err := Start(t.Context(), n.Net().RPC(), n.Net().ID(), args, stdin)
		if err != nil {
			t.Fatal(err)
		}
		return cmd
	}
	t.Run("of several windows arrives whole", func(t *testing.T) {
		in, out := strings.Repeat("\x00\r\xff", inputWindow*inputPieceBytes), new(strings.Builder)
		if exit, err := run(strings.NewReader(in), "cat").Wait(out, io.Discard); err != nil || exit.Code != 0 || out.String() != in {
			t.Errorf("got %d of %d bytes, %v, %v", out.Len(), len(in), exit, err)
		}
	})
	t.Run("that is not read holds no signal up", func(t *testing.T) {
		cmd := run(files.IOFunc(func(p []byte) (int, error) { return len(p), nil }), "sleep", "600")
		clustertest.Eventually(t, "the window is full", func() bool { return len(cmd.underWay) == inputWindow })
		cmd.Interrupt()
		if exit, err := cmd.Wait(io.Discard, io.Discard); err != nil || exit.Signal != "SIGINT" {
			t.Errorf("got %v, %v", exit, err)
		}
	})
	t.Run("that fails does not end", func(t *testing.T) {
		broken := errors.New("a bad sector")
		exit, err := run(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)), "cat").Wait(io.Discard, io.Discard)
		if !errors.Is(err, broken) || exit.Signal != "SIGKILL" {
			t.Errorf("got %v, %v", exit, err)
		}
	})
}

func TestALeaveWaitsNeitherForAStubbornCommandNorForItsReader(t *testing.T) {
	node, run := startMember(t)
	started := filepath.Join(t.TempDir(), "started")
	run(`trap "" TERM; touch "$0"; exec yes`, started)
	clustertest.Eventually(t, "the command has started", func() bool { _, err := os.Stat(started); return err == nil })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := node.Leave(ctx); err != nil {
		t.Error(err)
	}
}
