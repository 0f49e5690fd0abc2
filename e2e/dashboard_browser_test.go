//go:build unix

package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/ui/browsertest"
)

const (
	matrixBanner = "%%MatrixMarket matrix coordinate real general\n"
	// This matrix is one rounding error from singular, so its solution is refused.
	illConditioned = matrixBanner + "2 2 4\n1 1 1\n1 2 1\n2 1 1\n2 2 1.0000000000000002\n"
	malformed      = matrixBanner + "2 2 2\n1 1 NaN\n2 2 1\n"
)

// showsEnd waits until the page has that state for its job, and the cause below it.
func showsEnd(page browsertest.Tab, state, cause string) {
	page.Shows("#job-state", state)
	page.Await(fmt.Sprintf("texts('#job-note').includes(%q)", cause), "true")
	page.Await(`document.body.textContent.includes('context canceled')`, "false")
}

// The parts share a browser, which is slow to start.
func TestTheBrowserShowsEachEndOfAJob(t *testing.T) {
	t.Parallel()
	page := browsertest.Open(t)
	page.Theme("light")
	t.Run("phx ui", func(t *testing.T) { testEndsInACluster(t, page.For(t)) })
	t.Run("run --ui", func(t *testing.T) { testEndsOfARun(t, page.For(t)) })
}

func testEndsInACluster(t *testing.T, page browsertest.Tab) {
	u := newUser(t)
	u.writeFile("ill.mtx", illConditioned)
	u.writeFile("bad.mtx", malformed)
	a := u.start("a")
	address := decode[struct{ URL string }](u.phx("ui --json --listen " + loopback + " --seed " + a.Addr)).URL
	page.Do(chromedp.Navigate(address))
	waiting := func(driver string) (job, string) {
		j, id := u.waitingJob(a, driver)
		page.Shows("#jobs tbody tr:first-child .col-job", id)
		return j, id
	}
	for i, c := range []struct {
		name, state, cause string
		run                func()
	}{
		{"success", "succeeded", "has succeeded", func() { u.solve(a, "--n 64").passes() }},
		{"failed check", "failed check", "singular", func() { u.solve(a, "--matrix ill.mtx").exits(1) }},
		{"error", "failed", "bad.mtx", func() { u.solve(a, "--matrix bad.mtx").exits(1) }},
		{"cancel", "canceled", "phx cancel has ended it", func() {
			_, id := waiting("canceled")
			u.phx("cancel --seed "+a.Addr, id).exits(0)
		}},
		{"interrupt", "canceled", "interrupted", func() {
			j, _ := waiting("interrupted")
			j.pressCtrlC()
		}},
		{"killed driver", "failed", "its driver killed has gone", func() {
			j, _ := waiting("killed")
			j.signal(syscall.SIGKILL)
		}},
		{"cancel of a paused driver", "canceled", "while its driver was away", func() {
			j, id := waiting("paused")
			j.signal(syscall.SIGSTOP)
			page.Await(`texts('#jobs tbody tr:first-child .col-note').includes('driver')`, "true")
			u.phx("cancel --seed "+a.Addr, id).exits(0)
		}},
	} {
		c.run()
		jobs := u.jobsThrough(a, "--all", func(jobs []control.ListedJob) bool { return len(jobs) == i+1 && jobs[i].Ended != nil })
		page.Value(fmt.Sprintf("location.hash = %q", url.Values{"job": {jobs[i].ID}}.Encode()))
		page.Shows("#job-id", jobs[i].ID)
		showsEnd(page, c.state, c.cause)
		page.Photograph(c.name)
	}
	page.Shows("#jobs .badge", "canceled|failed|canceled|canceled|failed|failed check|succeeded")
}

// Each job waits for a second node, so that the page is open before it ends.
func testEndsOfARun(t *testing.T, page browsertest.Tab) {
	u := newUser(t)
	u.writeFile("ill.mtx", illConditioned)
	addNode := func(j job) { u.spawnNode("join --seed "+j.seed(), "b", nil) }
	for _, c := range []struct {
		flags, state, cause, done string
		end                       func(job)
	}{
		{"--n 512", "succeeded", "has succeeded", "100%", addNode},
		{"--matrix ill.mtx", "failed check", "singular", "100%", addNode},
		{"--n 512", "canceled", "interrupted", "0%", func(j job) { j.pressCtrlC() }},
	} {
		j := u.solveAlone(c.flags + " --workers 1 --min-nodes 2 --ui=" + loopback)
		page.Do(chromedp.Navigate(j.dashboardURL()))
		page.Await(`texts('#jobs td.col-note').startsWith('waiting for')`, "true")
		c.end(j)
		showsEnd(page, c.state, c.cause)
		page.Shows("#status-word, #job-figures div:nth-child(2) dd", "Ended|"+c.done)
		page.Await(fmt.Sprintf("texts('#status-note').includes(%q)", strings.Fields(c.state)[0]), "true")
		page.Photograph("run " + c.state)
	}
}
