package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/libp2p/go-yamux/v5"

	"github.com/phx-grid/phx/internal/token"
)

// NodeFlag is the hidden flag of phx join that a launched node gets, with an
// empty folder for its files. Such a node calls [LockFolder] and [Released].
const NodeFlag = "launched"

const logName = "log"

// keeper is the shell between the agent and the node. It removes the node's
// folder however the node ends, also when both are sent a signal. It lets go of
// the log first, as NFS cannot remove an open file.
const keeper = `trap : HUP INT TERM; "$@"; code=$?; exec 2>/dev/null; rm -rf "$0"; exit $code`

// LockFolder keeps systemd-tmpfiles out of a launched node's folder until unlock
// is called: it skips a folder that is under a BSD lock, with all that is in it.
func LockFolder(scratch string) (unlock func()) {
	lock := flock.New(filepath.Dir(scratch), flock.SetFlag(os.O_RDONLY))
	_ = lock.RLock() // a file system without locks is no reason to have no node
	return func() { lock.Close() }
}

// Released waits on a launched node's standard input, the tether, and reports
// whether the node may run on by itself. If not, it is to leave: it was told to,
// or its launcher has gone.
func Released(tether io.Reader) bool {
	n, _ := tether.Read(make([]byte, 1))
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
	control, err := mux.Accept()
	if err != nil {
		return err
	}
	orders := json.NewDecoder(control)
	var first order
	if err := orders.Decode(&first); err != nil {
		return err
	}

	// To the node, the launcher's relay is a seed on loopback.
	door, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer door.Close()
	go forward(ctx, door.Accept, mux.Open)
	node, err := startNode(dir, first.Token, append(first.Args, "--seed", door.Addr().String()))
	if err != nil {
		return err
	}
	defer node.tether.Close()

	reports := make(chan report)
	go func() {
		for r := range reports {
			_ = json.NewEncoder(control).Encode(r) // the loop below notices a launcher that has gone
		}
	}()
	go func() {
		var joined struct{ Addr string }
		if json.NewDecoder(node.stdout).Decode(&joined) == nil {
			go forward(ctx, mux.Accept, dialTCP(joined.Addr))
			reports <- report{Done: start, Addr: joined.Addr, EndsAtLogout: endsAtLogout(ctx)}
		}
		reports <- report{Done: leave, Error: node.wait()}
	}()
	for o := (order{}); orders.Decode(&o) == nil; {
		if o.Do != release {
			node.tether.Close()
		} else if _, err := node.tether.Write([]byte{'\n'}); err == nil {
			reports <- report{Done: release}
		}
	}
	return nil
}

// nodeProcess is a phx join under its keeper.
type nodeProcess struct {
	cmd    *exec.Cmd
	tether io.WriteCloser
	stdout io.Reader
	log    *os.File
}

func startNode(dir, secret string, args []string) (n *nodeProcess, err error) {
	scratch := filepath.Join(dir, "scratch")
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return nil, err
	}
	join := []string{"-c", keeper, dir, filepath.Join(dir, "phx"), "join", "--json", "--" + NodeFlag, scratch}
	n = &nodeProcess{cmd: exec.Command("sh", append(join, args...)...)}
	// Anybody on the machine can read a command line, but not an environment.
	n.cmd.Env = append(os.Environ(), token.Env+"="+secret)
	n.cmd.SysProcAttr = ownSession()
	if n.tether, err = n.cmd.StdinPipe(); err != nil {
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
		_ = os.Remove(n.log.Name()) // the folder is the script's again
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
	var said lastWords
	size, _ := n.log.Seek(0, io.SeekEnd) // a log that cannot be read has no words
	_, _ = io.Copy(&said, io.NewSectionReader(n.log, max(0, size-maxLastBytes), maxLastBytes))
	if _, complaint, ok := strings.Cut(said.lines(1), "phx: "); ok {
		return complaint
	}
	return strings.TrimSuffix(fmt.Sprintf("%v: %s", err, said.lines(2)), ": ")
}
