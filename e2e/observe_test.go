//go:build unix

package e2e

import (
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

// scrape returns the metrics of a node that was given --metrics.
func (n *node) scrape() string {
	n.t.Helper()
	n.says("/metrics\n")
	req, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, regexp.MustCompile(`http://\S+`).FindString(n.stderr.String()), nil)
	if err != nil {
		n.t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		n.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // what is missing shows in the caller
	return string(body)
}

func TestWhyAShippedProgramHangs(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "hang")
	if out, err := goBuild("-o", program, "./testdata/hang").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	u := newUser(t)
	a := u.start("a", "--metrics", loopback)
	run := u.phx("run --name driver --listen "+loopback+" --seed "+a.Addr, program)
	o := a.observer()
	job := o.until("the job", func(s control.Status) bool { return len(s.Jobs) == 1 }).Jobs[0].ID
	const cause = `In space "talk", driver has been blocked in Recv (tag 1)`
	waitFor(t, "the hang to count as one", func() bool {
		c, err := o.client.Inspect(t.Context(), inspect.Query{Job: job})
		return err == nil && strings.HasPrefix(strings.Join(inspect.Explain(c, job), ""), cause)
	})

	text := u.phx("why --stacks driver --seed "+a.Addr, job).exits(0).stdout.String()
	if !strings.HasPrefix(text, cause) {
		t.Error("why does not begin with the cause")
	}
	for _, phrase := range []string{"holds {0}", "unread   1 message with tag 2 (5 B", "main.awaitInVain"} {
		if !strings.Contains(text, phrase) {
			t.Errorf("why does not say %q", phrase)
		}
	}
	if want := `phx_queue_bytes{program="` + job + `",queue="outbox"} 261`; !strings.Contains(a.scrape(), want) {
		t.Errorf("the metrics lack %s:\n%s", want, a.scrape())
	}

	// A process that is stopped is named, and the others answer all the same.
	pid := programUnder(a.process, "hang")
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	why := decode[struct {
		Causes []string
		Parts  []struct{ Silent bool }
	}](u.phx("why --json --seed "+a.Addr, job).exits(0))
	if err := syscall.Kill(pid, syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	if len(why.Causes) != 2 || !strings.Contains(why.Causes[0], "no answer from a") || len(why.Parts) != 3 || !why.Parts[1].Silent {
		t.Errorf("why says %+v", why)
	}

	u.phx("why nothing --seed "+a.Addr).fails(1, `job "nothing"`)
	u.phx("why --stacks nobody --seed "+a.Addr, job).fails(1, `no member is named "nobody"`)
	u.phx("cancel --seed "+a.Addr, job).exits(0)
	run.exits(1)
}

func TestBadMetricsFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.phx("start --metrics 9470").fails(2, "--metrics", ":9470")
	u.phx("start --pprof --listen "+loopback).fails(2, "--pprof needs --metrics")
	taken := u.start("a").Addr
	u.phx("start --listen "+loopback+" --metrics "+taken).fails(1, "--metrics", "in use")
}
