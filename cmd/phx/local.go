package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
)

// A worker of `run --local` is a `phx join` whose standard input is a pipe from
// the driver, the tether. A byte on it asks the worker to leave. Its end means
// that the driver has gone, in whatever way: the system closes the pipe even
// after a kill -9.
const tetherFlag = "tethered"

// exitGrace is what a worker gets to exit in, beyond the time for its leave.
const exitGrace = 2 * time.Second

// followTether is the worker's side. It returns when the tether ends.
func followTether(tether io.Reader, stop *stopper) {
	if n, _ := tether.Read(make([]byte, 1)); n > 0 {
		stop.request()
		_, _ = io.Copy(io.Discard, tether) // an error is an end too
	}
	stop.force()
}

// localWorkers is the driver's side.
type localWorkers struct {
	tethers      []io.Writer
	leaveTimeout time.Duration
	life         context.Context // the workers are killed when it ends
	kill         context.CancelFunc
	running      sync.WaitGroup
	console      *console
	present      atomic.Int32 // those that have not exited
	dismissed    atomic.Bool
}

// startLocalWorkers returns once all the workers of --local are members, or
// have been killed.
func (c *cli) startLocalWorkers(stop *stopper, f *runFlags, driver *node.Node, listen string, t token.Token) (*localWorkers, error) {
	w := &localWorkers{leaveTimeout: time.Duration(f.node.leaveTimeout), console: c.console}
	w.present.Store(int32(f.local.n))
	w.life, w.kill = context.WithCancel(context.Background())
	joined := make(chan error, f.local.n)
	var err error
	for i := 0; i < f.local.n && err == nil; i++ {
		args := append(workerArgs(f, i, machine.CPUs(), machine.Memory()),
			"--seed", localAddr(listen, driver.Addr()), "--listen", anyPort(listen),
			"--log-level", c.logLevel.String())
		err = w.start(localName(driver, i), args, t, joined)
	}
	for i := 0; i < f.local.n && err == nil; i++ {
		select {
		case err = <-joined:
		case <-stop.gently.Done():
			err = stop.gently.Err()
		}
	}
	if err != nil {
		w.dismiss(stop)
		return nil, fmt.Errorf("start a local worker: %w", err)
	}
	return w, nil
}

func localName(driver *node.Node, i int) string {
	return fmt.Sprintf("%.58s.%d", driver.Name(), i+1)
}

// workerArgs gives worker i its share of the machine, unless the user has said
// what each is to have.
func workerArgs(f *runFlags, i, cpus int, memory int64) []string {
	n := f.local.n
	workers := max(1, (cpus+n-1-i)/n)
	if f.node.workers.n > 0 {
		workers = f.node.workers.n
	}
	memory /= int64(n)
	if f.node.memory > 0 {
		memory = int64(f.node.memory)
	}
	args := []string{
		"join", "--" + tetherFlag, "--json", "--leave-timeout", f.node.leaveTimeout.String(),
		"--workers", strconv.Itoa(workers), "--memory", strconv.FormatInt(memory, 10),
	}
	if f.node.zone != "" { // otherwise they arrive at the driver's default
		args = append(args, "--zone", f.node.zone)
	}
	if len(f.node.labels) > 0 {
		args = append(args, "--label", f.node.labels.String())
	}
	if len(f.node.links) > 0 {
		args = append(args, "--links", f.node.links.String())
	}
	if f.node.noExec {
		args = append(args, "--no-exec")
	}
	return args
}

// anyPort returns a free port on the interface that the driver listens on.
func anyPort(listen string) string {
	host, _, _ := net.SplitHostPort(listen) // no host is every interface
	return net.JoinHostPort(host, "0")
}

// localAddr returns where a process on this machine reaches a node that was
// told to listen on listen, and has the address addr.
func localAddr(listen, addr string) string {
	host, port, _ := net.SplitHostPort(listen)
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	if port == "" || port == "0" { // otherwise addr may have a forwarded port
		_, port, _ = net.SplitHostPort(addr)
	}
	return net.JoinHostPort(host, port)
}

// start starts one worker, and later sends to joined why it could not become a
// member, or nil.
func (w *localWorkers) start(name string, args []string, t token.Token, joined chan<- error) error {
	cmd := child.Self(w.life, append(args, "--name", name)...)
	// Anybody on the machine can read a command line, but not an environment.
	cmd.Env = append(os.Environ(), token.Env+"="+t.Secret)
	cmd.SysProcAttr = ownProcessGroup()
	tether, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	w.tethers = append(w.tethers, tether)
	w.running.Go(func() {
		member := false
		var complaint []byte
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				break
			}
			switch {
			case !member && bytes.HasPrefix(line, []byte("{")):
				member = true
				joined <- nil
			case !member && bytes.HasPrefix(line, []byte("phx: ")):
				complaint = line[len("phx: "):]
			default:
				_, _ = w.console.Write(line) // the console has nowhere to report to
			}
		}
		_ = cmd.Wait() // cmd.ProcessState has the outcome
		if !member && cmd.ProcessState.Exited() {
			joined <- fmt.Errorf("%s (%v)", strings.TrimSpace(string(complaint)), cmd.ProcessState)
			return
		}
		w.ended(name, cmd.ProcessState)
		if !member {
			joined <- nil // it was killed, which a run survives at any time
		}
	})
	return nil
}

// ended tells of a worker that has gone before its time.
func (w *localWorkers) ended(name string, how *os.ProcessState) {
	last := w.present.Add(-1) == 0
	if w.dismissed.Load() {
		return
	}
	if !how.Success() {
		w.console.printf("the local worker %s has ended (%v)", name, how)
	}
	if last {
		w.console.printf("no local worker is left: unless the cluster has other workers, the job waits for a `phx join`")
	}
}

// dismiss has the workers leave, and waits until they have exited. They leave
// gracefully, because they may have cells of other people's jobs.
func (w *localWorkers) dismiss(stop *stopper) {
	w.dismissed.Store(true)
	defer w.kill()
	defer context.AfterFunc(stop.now, w.kill)()
	defer time.AfterFunc(w.leaveTimeout+exitGrace, w.kill).Stop()
	for _, tether := range w.tethers {
		_, _ = tether.Write([]byte{'\n'}) // fails only if the worker is gone already
	}
	w.running.Wait()
}
