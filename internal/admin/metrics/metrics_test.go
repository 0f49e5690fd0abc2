package metrics

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start starts a node, and returns before the server is told that it has joined.
func start(t *testing.T, profiles bool, more ...node.Service) (*Server, *node.Node) {
	s, n := serve(t, profiles, more...)
	check(t, n.Start(t.Context()))
	return s, n
}

// serve returns the server of a node that has yet to start.
func serve(t *testing.T, profiles bool, more ...node.Service) (*Server, *node.Node) {
	n, err := node.New(node.Config{Listen: "127.0.0.1:0", Token: "test", Name: `a"b`, Workers: 1, Memory: 1 << 30, JobID: "the-job"})
	check(t, err)
	t.Cleanup(func() { n.Close() })
	s, err := Serve("127.0.0.1:0", profiles, n.Membership(), n.Control(), n.Config().Logger)
	check(t, err)
	n.Control().Publish(control.Program{ID: "no-cells"})
	n.Attach(append(more, s)...)
	return s, n
}

func get(t *testing.T, s *Server, path string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.Addr()+path, nil)
	check(t, err)
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(data)
}

// waiter is a cell, and a service, that waits until it is closed.
type waiter chan struct{}

func (w waiter) Handle(cell.Context, cell.Message) error { <-w; return nil }
func (waiter) AppendBinary(b []byte) ([]byte, error)     { return b, nil }
func (waiter) UnmarshalBinary([]byte) error              { return nil }
func (w waiter) Leave(context.Context) error             { <-w; return nil }
func (waiter) Close()                                    {}

func TestAScrapeDuringAJobPassesTheLinter(t *testing.T) {
	s, node := start(t, false)
	handler := make(waiter)
	app := cell.App{Name: "toy", Plan: func([]byte) (cell.Plan, error) {
		return cell.Plan{Rows: 2, Cols: 3, New: func(vnode.ID) cell.Cell { return handler }}, nil
	}}
	want := []string{
		`name="a\"b"`, `phx_members{state="alive"} 1`, `phx_handlers_running{program=""} 1`,
		`phx_cells{program=""} 6`, `phx_memory_budget_bytes{program=""} 1.073741824e+09`,
		`phx_job_work{app="toy",job_id="the-job"} 6`, `phx_job_nodes{app="toy",job_id="the-job"} 1`, "# TYPE phx_job_moves_total counter", "go_goroutines",
	}
	var scrape string
	var missing []string
	t.Cleanup(func() {
		if len(missing) > 0 {
			t.Errorf("there is no %q in:\n%s", missing, scrape)
		}
	})
	_, err := node.Run(t.Context(), cell.Spec{App: app, Drive: func(ctx context.Context, job cell.Job) error {
		defer close(handler)
		check(t, job.Send(ctx, 0, 0, nil))
		// A scrape is not of one instant, and leaves out a part that is slow to answer.
		clustertest.Eventually(t, "one scrape has the handler and all its job", func() bool {
			_, scrape = get(t, s, "/metrics")
			missing = slices.DeleteFunc(slices.Clone(want), func(line string) bool { return strings.Contains(scrape, line) })
			return len(missing) == 0
		})
		return nil
	}})
	check(t, err)

	if strings.Contains(scrape, "no-cells") {
		t.Errorf("a program without cells has figures:\n%s", scrape)
	}
	problems, err := promlint.New(strings.NewReader(scrape)).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("promlint finds %v (%v)", problems, err)
	}
}

func TestHealthFollowsTheNodesLife(t *testing.T) {
	slowLeave := make(waiter)
	s, node := serve(t, false, slowLeave)
	is := func(status int, body string) func() bool {
		return func() bool { gotStatus, got := get(t, s, "/healthz"); return gotStatus == status && got == body+"\n" }
	}
	clustertest.Eventually(t, "it is joining", is(http.StatusServiceUnavailable, "joining"))
	check(t, node.Start(t.Context()))
	clustertest.Eventually(t, "it is healthy", is(http.StatusOK, "ok"))
	left := make(chan error, 1)
	go func() { left <- node.Leave(t.Context()) }()
	clustertest.Eventually(t, "it is leaving", is(http.StatusServiceUnavailable, "leaving"))
	close(slowLeave)
	check(t, <-left)

	again, err := net.Listen("tcp", s.Addr())
	check(t, err)
	again.Close()
}

func TestProfilesOnlyIfAskedFor(t *testing.T) {
	for profiles, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		s, _ := start(t, profiles)
		if status, _ := get(t, s, "/debug/pprof/heap"); status != want {
			t.Errorf("with profiles %v, the status is %d", profiles, status)
		}
	}
}

// Package discovery/dht is left out: libp2p imports the client by itself.
func TestProgramsDoNotLinkTheClient(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "./phoenix", "./vnode/...", "./apps/...", "./examples/...")
	list.Dir = "../../.."
	deps, err := list.Output()
	if check(t, err); !strings.Contains(string(deps), "internal/admin/inspect") || strings.Contains(string(deps), "prometheus") {
		t.Errorf("the public packages depend on:\n%s", deps)
	}
}
