//go:build unix

package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// The test binary is also the program that the tests run, under this name.
const probe = "probe"

const patience = 45 * time.Second

// cacheDir is shared, so that the binary is stored once.
var cacheDir string

func TestMain(m *testing.M) {
	if os.Args[0] == probe {
		runProbe(os.Args[1])
	}
	var err error
	if cacheDir, err = os.MkdirTemp("", "phx-program-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(cacheDir) //nolint:errcheck // it is under the system's temporary folder
	m.Run()
}

// runProbe has every process print its pid. The first then copies its input, and so
// runs for as long as the test likes.
func runProbe(mode string) {
	switch mode {
	case "help":
		os.Exit(0)
	case "usage":
		os.Exit(2)
	}
	phoenix.Main(phoenix.Program{
		Apps: []cell.App{echoApp},
		First: func(ctx context.Context, node *phoenix.Node) error {
			space, err := node.Space("probe")
			if err != nil {
				return err
			}
			// This fails in a second first process, or in a space that another job shares.
			if err := space.Assume(ctx, vnode.Of(0)); err != nil {
				return err
			}
			fmt.Printf("first is %d on %s, of %d, with %q\n", os.Getpid(), node.Name(), len(node.Members()), os.Args[2:])
			switch mode {
			case "fail":
				return fmt.Errorf("no room: %w", cell.ErrMemory)
			case "unlisted":
				_, err := node.Run(ctx, cell.Spec{App: cell.App{Name: "stray"}})
				return err
			case "jobs":
				for i := range 2 {
					if err := runEcho(ctx, node, i); err != nil {
						return err
					}
				}
				if len(os.Args) > 2 { // it is to be cut short
					<-ctx.Done()
				}
			case "leave":
				if err := node.Leave(ctx); err != nil {
					return err
				}
				fmt.Println("left")
			case "exit":
				os.Exit(3)
			case "wait":
				<-ctx.Done()
				return nil
			}
			_, err = io.Copy(os.Stdout, os.Stdin)
			return err
		},
		Others: func(ctx context.Context, node *phoenix.Node) error {
			fmt.Printf("pid %d\n", os.Getpid())
			switch mode {
			case "panic":
				panic("out of cheese")
			case "close":
				return node.Close()
			}
			<-ctx.Done()
			fmt.Fprint(os.Stderr, "last words")
			return ctx.Err()
		},
	})
}

// echoApp has one cell, which answers with the tag that it gets.
var echoApp = cell.App{Name: "echo", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{Rows: 1, Cols: 1, New: func(vnode.ID) cell.Cell { return cell.Auto(&echo{}) }}, nil
}}

type echo struct{}

func (*echo) Handle(ctx cell.Context, msg cell.Message) error {
	ctx.Send(cell.Driver, msg.Tag, nil)
	return nil
}

func runEcho(ctx context.Context, node *phoenix.Node, tag int) error {
	var answer cell.Message
	report, err := node.Run(ctx, cell.Spec{App: echoApp, Drive: func(ctx context.Context, job cell.Job) (err error) {
		if err = job.Send(ctx, 0, tag, nil); err == nil {
			answer, err = job.Recv(ctx)
		}
		return err
	}})
	fmt.Printf("echo %d from %d node(s)\n", answer.Tag, len(report.Nodes))
	return err
}

// cluster has its nodes in this process, and their children outside.
type cluster struct {
	t     *testing.T
	seeds []string
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	return &cluster{t: t}
}

type member struct {
	*phoenix.Node
	inner Node
	host  *Server
}

func (c *cluster) start(cfg node.Config, role discovery.Role, refuse bool) member {
	c.t.Helper()
	cfg.Listen, cfg.Token, cfg.Seeds, cfg.Role = "127.0.0.1:0", "secret", c.seeds, role
	cfg.LeaveTimeout = patience
	n, err := node.New(cfg)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { n.Close() })
	cfg = n.Config()
	m := member{Node: (*phoenix.Node)(n), inner: Node{
		Node: n, Platform: n.Membership().Self().Platform, LogLevel: 100,
		Files: distribution.New(n.Net(), n.Membership(), cfg.Logger, distribution.Config{CacheDir: cacheDir}),
	}}
	m.host = Serve(m.inner, refuse)
	n.Attach(m.inner.Files, m.host)
	if err := n.Start(c.t.Context()); err != nil {
		c.t.Fatal(err)
	}
	if c.seeds == nil {
		c.seeds = []string{m.Addr()}
	}
	return m
}

func (c *cluster) host(name string) member {
	return c.start(node.Config{Name: name, Workers: 1}, discovery.Host, false)
}

func (c *cluster) refuser(name string) member {
	return c.start(node.Config{Name: name, Workers: 1}, discovery.Host, true)
}

// running is a job, and what it has printed.
type running struct {
	t              *testing.T
	driver         member
	input          *os.File
	stdout, stderr transcript
	cancel         context.CancelCauseFunc

	done   chan struct{}
	report cell.Report
	err    error
}

// run starts a job from a node of its own. adjust may change the job and that node.
func (c *cluster) run(mode string, adjust func(*Job, *Node)) *running {
	c.t.Helper()
	self, err := os.Executable()
	source, openErr := Open(self)
	stdin, input, pipeErr := os.Pipe()
	if err := errors.Join(err, openErr, pipeErr); err != nil {
		c.t.Fatal(err)
	}
	r := &running{t: c.t, input: input, done: make(chan struct{})}
	r.driver = c.start(node.Config{Name: "driver", Workers: phoenix.NoWorkers}, discovery.Guest, true)
	job := Job{
		ID: engine.NewJobID(probe), Name: probe, Source: source, Args: []string{mode},
		Stdin: stdin, Stdout: &r.stdout, Labelled: &r.stdout, Stderr: &r.stderr, Messages: &r.stderr,
		OnProgress: func(p cell.Progress) {
			if p.Waiting != "" {
				fmt.Fprintln(&r.stderr, "waiting for", p.Waiting)
			}
		},
		Abort: c.t.Context(),
	}
	node := r.driver.inner
	if adjust != nil {
		adjust(&job, &node)
	}
	var ctx context.Context
	ctx, r.cancel = context.WithCancelCause(c.t.Context())
	go func() {
		defer close(r.done)
		r.report, r.err = Run(ctx, node, job)
	}()
	c.t.Cleanup(func() {
		<-r.done
		stdin.Close()
		if input.Close(); c.t.Failed() {
			c.t.Logf("%v\n%s%s", r.err, &r.stdout, &r.stderr)
		}
	})
	return r
}

func (r *running) ended() error {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		r.t.Fatal("the job did not end")
	}
	return r.err
}

func (r *running) finishes() {
	r.t.Helper()
	r.input.Close()
	if err := r.ended(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *running) fails(phrases ...string) {
	r.t.Helper()
	text := fmt.Sprint(r.ended())
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			r.t.Errorf("the error %q lacks %q", text, phrase)
		}
	}
}

// pid waits for the nth line, from 1, that has a process ID after the prefix.
func (r *running) pid(prefix string, nth int) int {
	r.t.Helper()
	line := regexp.MustCompile("(?m)^" + prefix + ` (\d+)\b`)
	var found [][]string
	waitFor(r.t, prefix, func() bool {
		found = line.FindAllStringSubmatch(r.stdout.String(), -1)
		return len(found) >= nth
	})
	pid, _ := strconv.Atoi(found[nth-1][1])
	return pid
}

func (r *running) says(text string) {
	r.t.Helper()
	waitFor(r.t, text, func() bool { return strings.Contains(r.stderr.String(), text) })
}

func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for tick := time.Tick(5 * time.Millisecond); !done(); <-tick {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting for %q", what)
		}
	}
}

type transcript struct {
	sync.Mutex
	bytes bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return t.bytes.Write(b)
}

func (t *transcript) String() string {
	t.Lock()
	defer t.Unlock()
	return t.bytes.String()
}
