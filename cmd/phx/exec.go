package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/remote"
	"github.com/phx-grid/phx/internal/node/guest"
	"github.com/phx-grid/phx/routing/rpc"
)

// killTimeout is how long a member has to confirm that it has killed a command.
const killTimeout = 2 * time.Second

func (c *cli) execCommand() *cobra.Command {
	var chosen choice
	var raw bool
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command on all members, or on some",
		Long: `Run a command on all members at once, or on those that --on and --where choose.

No shell reads the arguments: ask for one with sh -c. Each line of output has its
member's name before it. The exit code is 0 if the command's was 0 everywhere.
Ctrl-C interrupts the commands, and a second one kills them.

With --raw, one member runs the command as ssh would: it reads this standard input,
its output is not changed, and its exit code is that of phx.`,
		Example: `  phx exec --seed host:7470 -- uptime
  phx exec --on node1,node2 -- sh -c 'df -h /scratch | tail -1'
  phx exec --where gpu=a100 -- nvidia-smi -L
  phx exec --raw --on node1 -- gzip < data > data.gz`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("name the command to run, as in `phx exec -- uptime`")
			}
			if raw && c.json {
				return errors.New("give --raw or --json, not both")
			}
			for _, arg := range args {
				// The command would run everywhere, when a few members were meant.
				if flag, _, _ := strings.Cut(arg, "="); cmd.ArgsLenAtDash() < 0 && (flag == "--on" || flag == "--where") {
					return fmt.Errorf("put %s before the command, or if it is the command's own, put -- before the command", flag)
				}
			}
			return nil
		},
		RunE: stoppableVerb(func(stop *stopper, args []string) error {
			execute := func(on func(*execution, []discovery.Member) error) error {
				return c.onHosts(stop, chosen, func(g guest.Guest, hosts []discovery.Member) error {
					return on(&execution{cli: c, stop: stop, streams: g.Net().RPC(), args: args}, hosts)
				})
			}
			if raw {
				return rawError(execute((*execution).raw))
			}
			return execute((*execution).on)
		}),
	}
	cmd.Flags().SetInterspersed(false) // what follows the command's name is its own
	chosen.register(cmd.Flags())
	cmd.Flags().BoolVar(&raw, "raw", false, "for one member: pass on standard input, unchanged output and the exit code")
	return cmd
}

// execution is one command on many members.
type execution struct {
	*cli
	stop    *stopper
	streams *rpc.Endpoint
	args    []string

	printing sync.Mutex
	printErr error
}

// outputLine is a line of a command's or a job's output, for --json.
type outputLine struct {
	Name   string `json:"name,omitempty"`
	Stream string `json:"stream"`
	Line   string `json:"line"`
}

func (l outputLine) text() string { return l.Line + "\n" }

// execEnd is how a command has ended on one member.
type execEnd struct {
	Name string `json:"name"`
	// Exit is null if the command did not run, or its end is not known.
	Exit   *int   `json:"exit"`
	Signal string `json:"signal,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (e execEnd) text() string {
	if e.Exit == nil {
		return e.Error
	}
	return strings.TrimSuffix(child.Exit{Code: *e.Exit, Signal: e.Signal}.String()+": "+e.Error, ": ")
}

func (x *execution) on(hosts []discovery.Member) error {
	named := map[string]int{}
	for _, m := range hosts {
		named[m.Name]++
	}
	return x.untilKilled(func() error {
		return x.summarize(cond.Map(hosts, func(m discovery.Member) execEnd {
			if named[m.Name] > 1 {
				m.Name += "/" + m.ID.Short()
			}
			return x.runAndReport(m)
		}))
	})
}

// untilKilled returns the error of run. After a kill it gives up on the output, as nothing
// can interrupt a write that its reader does not take.
func (x *execution) untilKilled(run func() error) error {
	done := make(chan error, 1)
	go func() { done <- run() }()
	givenUp, giveUp := context.WithCancel(context.Background())
	defer context.AfterFunc(x.stop.now, func() { time.AfterFunc(killTimeout+time.Second, giveUp) })()
	select {
	case err := <-done:
		return err
	case <-givenUp.Done():
		return errors.New("the commands were killed, and the rest of their output was not read")
	}
}

func (x *execution) runAndReport(m discovery.Member) execEnd {
	stdout, stderr := x.lines(m.Name, "stdout", x.stdout), x.lines(m.Name, "stderr", x.console)
	exit, err := x.run(m, nil, stdout, stderr)
	stderr.Close()
	stdout.Close()
	end := execEnd{Name: m.Name}
	if exit != nil {
		end.Exit, end.Signal = &exit.Code, exit.Signal
	}
	if err != nil {
		end.Error = err.Error()
	}
	if x.json {
		_ = x.emit(func() error { return x.print(end) }) // printErr has it
	}
	return end
}

func (x *execution) run(m discovery.Member, stdin io.Reader, stdout, stderr io.Writer) (*child.Exit, error) {
	cmd, err := remote.Start(x.stop.gently, x.streams, m.ID, x.args, stdin)
	if errors.Is(err, context.Canceled) {
		return nil, errors.New("interrupted before the command had started")
	} else if err != nil {
		return nil, err
	}
	defer context.AfterFunc(x.stop.gently, cmd.Interrupt)()
	defer context.AfterFunc(x.stop.now, func() {
		cmd.Kill()
		time.AfterFunc(killTimeout, cmd.Abandon)
	})()
	exit, err := cmd.Wait(stdout, stderr)
	if errors.Is(err, net.ErrClosed) {
		err = errors.New("the member has not confirmed the kill")
	}
	return exit, err
}

// lines returns the writer for one output of one member.
func (x *execution) lines(name, stream string, w io.Writer) *child.Lines {
	if !x.json {
		return child.NewLines(child.WriterFunc(func(lines []byte) error {
			return x.emit(func() error { _, err := w.Write(lines); return err })
		}), name+": ")
	}
	return eachLine(func(line string) error {
		return x.emit(func() error { return x.print(outputLine{name, stream, line}) })
	})
}

// eachLine returns a writer that calls f with each line, without its newline.
func eachLine(f func(line string) error) *child.Lines {
	return child.NewLines(child.WriterFunc(func(lines []byte) error {
		for line := range bytes.Lines(lines) {
			if err := f(string(line[:len(line)-1])); err != nil {
				return err
			}
		}
		return nil
	}), "")
}

// emit has one member write at a time. If that fails, as it does before a `head`
// that has had enough, all the commands are killed.
func (x *execution) emit(write func() error) error {
	x.printing.Lock()
	defer x.printing.Unlock()
	if x.printErr == nil {
		if x.printErr = write(); x.printErr != nil {
			x.stop.force()
		}
	}
	return x.printErr
}

func (x *execution) summarize(ends []execEnd) error {
	if x.printErr != nil {
		return fmt.Errorf("the commands were killed, as their output could not be written: %w", x.printErr)
	}
	failed := 0
	for _, end := range ends {
		if end.Error != "" || *end.Exit != 0 {
			failed++
		}
	}
	if !x.json {
		fmt.Fprint(x.console, byOutcome(ends, func(e execEnd) (string, string) { return e.Name, e.text() }))
	}
	if failed > 0 {
		return fmt.Errorf("the command did not succeed on %d of %d members", failed, len(ends))
	}
	return nil
}
