package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/libp2p/go-yamux/v5"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/rpc"
)

// NodeFlag is the hidden flag of phx join that a launched node gets, with an
// empty folder for its files. Such a node calls [LockFolder] and [Released].
const NodeFlag = "launched"

const logName = "log"

// cleanupScript is a shell between the agent and the node. It removes the node's folder
// however the node ends, also when both are sent a signal. It closes the log first, as
// NFS cannot remove an open file.
const cleanupScript = `trap : HUP INT TERM; "$@"; code=$?; exec 2>/dev/null; rm -rf "$0"; exit $code`

// request is a step that the launcher asks of the agent.
type request struct {
	Do action
	// Token and Args come with start. Args are flags of phx join.
	Token string
	Args  []string
}

// reply says that a step is done. There is one for leave whenever the node has
// ended, also if nobody asked for that.
type reply struct {
	Done  action
	Error string
	// Addr and EndsAtLogout come with start.
	Addr         string
	EndsAtLogout bool
}

type action int

const (
	start   action = iota + 1 // start a node, which leaves when the session ends
	release                   // let the node outlive the session
	leave
)

// LockFolder keeps systemd-tmpfiles out of a launched node's folder until unlock
// is called: it skips a folder that is under a BSD lock, with all that is in it.
func LockFolder(scratch string) (unlock func()) {
	lock := flock.New(filepath.Dir(scratch), flock.SetFlag(os.O_RDONLY))
	_ = lock.RLock() // a file system without locks is no reason to have no node
	return func() { lock.Close() }
}

// Released waits on a launched node's standard input, which is a pipe from the agent.
// A byte there means that the node may run on by itself. If the pipe ends first, the
// node is to leave: it was told to, or its launcher has gone.
func Released(stdin io.Reader) bool {
	n, _ := stdin.Read(make([]byte, 1))
	return n > 0
}

// Agent is the host's end of an SSH session, whose standard input and output are
// in and out. It starts a node from the phx in dir, and carries the node's
// tunnel until the launcher hangs up. The process is to exit then.
func Agent(ctx context.Context, dir string, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintln(out, mark+agentHello); err != nil {
		return err
	}
	mux, err := multiplex(yamux.Server, in, out, func(f func()) { go f() })
	if err != nil {
		return err
	}
	defer mux.Close()
	conn, err := mux.Accept()
	if err != nil {
		return err
	}
	launcher := rpc.NewStream[reply, request](conn)
	first, err := launcher.Receive()
	if err != nil {
		return err
	}

	// To the node, the launcher's relay is a seed on loopback.
	seed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer seed.Close()
	go forward(ctx, seed.Accept, mux.Open)
	node, err := startNode(dir, first.Token, append(first.Args, "--seed", seed.Addr().String()))
	if err != nil {
		return err
	}
	defer node.stdin.Close()

	go func() {
		var joined struct{ Addr string }
		if json.NewDecoder(node.stdout).Decode(&joined) == nil {
			go forward(ctx, mux.Accept, dialTCP(joined.Addr))
			launcher.Send(reply{Done: start, Addr: joined.Addr, EndsAtLogout: endsAtLogout(ctx)})
		}
		launcher.Send(reply{Done: leave, Error: node.wait()})
	}()
	for req, err := launcher.Receive(); err == nil; req, err = launcher.Receive() {
		if req.Do != release {
			node.stdin.Close()
		} else if _, err := node.stdin.Write([]byte{'\n'}); err == nil {
			launcher.Send(reply{Done: release})
		}
	}
	return nil
}

// nodeProcess is a phx join under [cleanupScript].
type nodeProcess struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.Reader
	log    *os.File
}

func startNode(dir, secret string, args []string) (n *nodeProcess, err error) {
	scratch := filepath.Join(dir, "scratch")
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return nil, err
	}
	join := []string{"-c", cleanupScript, dir, filepath.Join(dir, "phx"), "join", "--json", "--" + NodeFlag, scratch}
	n = &nodeProcess{cmd: exec.Command("sh", append(join, args...)...)}
	// Anybody on the machine can read a command line, but not an environment.
	n.cmd.Env = append(os.Environ(), token.Env+"="+secret)
	n.cmd.SysProcAttr = child.NewSession() // or it would end with the SSH session
	if n.stdin, err = n.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if n.stdout, err = n.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if n.log, err = os.Create(filepath.Join(dir, logName)); err != nil {
		return nil, err
	}
	n.cmd.Stderr = n.log
	if err := n.cmd.Start(); err != nil {
		_ = os.Remove(n.log.Name()) // without a log, the bootstrap script removes the folder
		return nil, err
	}
	return n, nil
}

// wait returns why the node has failed, or "" if it has left.
func (n *nodeProcess) wait() string {
	defer n.log.Close()
	err := n.cmd.Wait()
	if err == nil {
		return ""
	}
	var log child.Tail
	size, _ := n.log.Seek(0, io.SeekEnd) // a log that cannot be read counts as empty
	_, _ = io.Copy(&log, io.NewSectionReader(n.log, max(0, size-child.TailBytes), child.TailBytes))
	if _, message, ok := strings.Cut(lastLines(&log, 1), "phx: "); ok {
		return message
	}
	return strings.TrimSuffix(fmt.Sprintf("%v: %s", err, lastLines(&log, 2)), ": ")
}

const logindTimeout = 3 * time.Second

// endsAtLogout reports whether systemd-logind kills what this SSH session leaves
// behind. It asks the service, whose default depends on how it was built.
func endsAtLogout(ctx context.Context) bool {
	me, err := user.Current()
	if err != nil || os.Getenv("XDG_SESSION_ID") == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, logindTimeout)
	defer cancel()
	answer, err := exec.CommandContext(ctx, "busctl", "get-property",
		"org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager",
		"KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers").Output()
	return err == nil && killsUser(string(answer), me.Username)
}

// killsUser applies the rules of logind.conf(5) to the three properties, which
// busctl prints as in `b true`, `as 0` and `as 2 "root" "ann"`.
func killsUser(properties, name string) bool {
	lines := strings.Split(strings.TrimSpace(properties), "\n")
	if len(lines) != 3 {
		return false
	}
	const nobody = "as 0"
	all, only, exempt := lines[0], lines[1], lines[2]
	among := func(list string) bool { return slices.Contains(strings.Fields(list), strconv.Quote(name)) }
	switch {
	case among(exempt), exempt == nobody && name == "root":
		return false
	case only != nobody:
		return among(only)
	}
	return all == "b true"
}
