package lifeline

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/routing/peer"
)

var node = peer.ID([]byte("a node's identity"))

// With nodeEnv set, the test binary is a process that has a lifeline until its input ends.
const nodeEnv = "PHX_TEST_LIFELINE"

func TestMain(m *testing.M) {
	if os.Getenv(nodeEnv) == "" {
		m.Run()
		return
	}
	l := New(node)
	_ = json.NewEncoder(os.Stdout).Encode(l.Address)
	_, _ = io.Copy(io.Discard, os.Stdin)
	l.SayGoodbye()
}

func startNode(t *testing.T) (cmd *exec.Cmd, input io.Closer, at Address) {
	cmd = exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), nodeEnv+"=1")
	input, _ = cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := errors.Join(cmd.Start(), json.NewDecoder(output).Decode(&at)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd, input, at
}

func watch(t *testing.T, id peer.ID, at Address) Witness {
	t.Helper()
	w, err := Watch(id, at)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

// ended reports whether AwaitDeath would return now.
func (w Witness) ended() (ended bool) {
	raw, _ := w.pipe.SyscallConn()
	_ = raw.Control(func(pipe uintptr) {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe)}}, 0)
		ended = ready > 0
	})
	return ended
}

func TestAStoppedProcessLivesAndAZombieIsDead(t *testing.T) {
	cmd, _, at := startNode(t)
	await := func(signal unix.Signal, state int) {
		if err := errors.Join(cmd.Process.Signal(signal), unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), state|unix.WNOWAIT, nil)); err != nil {
			t.Fatal(err)
		}
	}
	early := watch(t, node, at)
	await(unix.SIGSTOP, unix.WSTOPPED)
	late := watch(t, node, at)
	if early.ended() || late.ended() {
		t.Error("a stopped process has ended")
	}
	await(unix.SIGKILL, unix.WEXITED)
	if !early.AwaitDeath() || !late.AwaitDeath() {
		t.Error("a process that was killed has not died")
	}
	if _, err := Watch(node, at); err == nil {
		t.Error("a process that never saw it alive is a witness")
	}
}

func TestEveryWitnessSeesAGoodbye(t *testing.T) {
	_, input, at := startNode(t)
	witnesses := []Witness{watch(t, node, at), watch(t, node, at)}
	input.Close()
	for _, w := range witnesses {
		if w.AwaitDeath() || !w.ended() {
			t.Error("a process that said goodbye has died, or not ended")
		}
	}
}

func TestTheNodesOfOneProcessAreToldApart(t *testing.T) {
	other := peer.ID([]byte("another identity"))
	first, second := New(node), New(other)
	defer second.Close()
	ofFirst, ofSecond := watch(t, node, first.Address), watch(t, other, second.Address)
	// So it is when a PID has been used again, or belongs to a clone of the machine.
	if _, err := Watch(node, second.Address); !errors.Is(err, errOtherFile) {
		t.Errorf("watching a node at another's address gives %v", err)
	}
	first.Close()
	if !ofFirst.AwaitDeath() || ofSecond.ended() {
		t.Error("the wrong node has died")
	}
	go ofSecond.Close()
	if ofSecond.AwaitDeath() {
		t.Error("the end of a watch counts as a death")
	}
}
