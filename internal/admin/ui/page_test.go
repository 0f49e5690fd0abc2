package ui

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/admin/ui/browsertest"
)

// stage shows scenes in a browser.
type stage struct {
	browsertest.Tab
	feed   *feed
	server *httptest.Server
}

func (s stage) show(scene *scene) { s.feed.publish(scene.state) }

// The parts share a browser, which is slow to start.
func TestPage(t *testing.T) {
	t.Parallel()
	browser := browsertest.Open(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T, stage)
	}{
		{"three nodes", testThreeNodes}, {"a stall", testStall}, {"names", testNames}, {"a crowd", testCrowd}, {"the end", testEnd},
		{"the queue", testQueue}, {"tasks", testTasks}, {"similar names", testSimilarNames},
	} {
		t.Run(part.name, func(t *testing.T) {
			s := stage{Tab: browser.For(t), feed: &feed{}}
			s.server = httptest.NewServer(listen(t).guard(routes(s.feed)))
			defer s.server.Close()
			defer s.server.CloseClientConnections()
			defer s.Do(chromedp.Navigate("about:blank"))
			s.Theme("light")
			s.Do(chromedp.Navigate(s.server.URL))
			part.run(t, s)
			s.Photograph(part.name)
		})
	}
}

const (
	// layout is where the cards and the graph's nodes are.
	layout = `JSON.stringify([all('.card').map(e => e.getBoundingClientRect()), all('#graph .node').map(e => e.getAttribute('transform'))])`
	// lastCell is the colour in the middle of the grid's right end.
	lastCell = `all('#cells').map(c => c.getContext('2d').getImageData(c.width - 10, c.height / 2, 1, 1).data)`
	// overlaps counts the pairs of the chart's labels that hide each other.
	overlaps = `all('#rate .event text').filter(e => e.textContent).map(e => e.getBoundingClientRect()).flatMap((a, i, boxes) =>
		boxes.slice(0, i).filter(b => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2)).length`
)

func testThreeNodes(t *testing.T, s stage) {
	scene := newScene("ash", "birch", "cedar")
	scene.pass(5 * time.Second)
	s.show(scene)
	s.Shows("#totals span", "3 nodes|6 workers|2 links|1 job")
	s.Shows("#job-figures div:first-child dd", "3.00 GFLOP/s")
	s.Shows("#link-kinds li", "TCP1 · 250 µs|QUIC1 · 2.3 ms|relayed1")
	s.Shows("#graph-times text", "250 µs|2.3 ms")
	s.Shows("#nodes tbody .col-cpu, #nodes tbody .col-mailbox", "150%|–|150%|1.0 MiB|150%|2.0 MiB")
	s.Shows("#holders li", "ash4|birch4|cedar4")
	s.Await(lastCell+`[0][3] > 0`, "true")

	steady, cedars := s.Value(layout), s.Value(lastCell)
	scene.pass(4 * time.Second)
	s.show(scene)
	s.Shows("#job-figures div:nth-child(3) dd", "10 s")
	if now := s.Value(layout); now != steady {
		t.Errorf("an update has moved the layout from\n%s to\n%s", steady, now)
	}

	s.Do(chromedp.Click(chromedp.CSS("#nodes tbody tr:nth-child(2) .name")))
	s.Shows("#graph-caption", "birch: 2 links, relays for 1 pair")
	s.Do(chromedp.KeyEvent("\x1b"))

	scene.join("elm")
	scene.pass(5 * time.Second)
	scene.depart("birch", "left")
	scene.pass(time.Second)
	scene.depart("cedar", "failed")
	scene.pass(4 * time.Second)
	s.show(scene)
	s.Await(lastCell+`.join() !== '`+cedars+`'`, "true")
	s.Shows("#holders li", "ash4|elm4")

	scene.end(nil)
	scene.pass(time.Second)
	s.show(scene)
	s.Do(chromedp.Reload())
	s.Shows("#job-note p", "This job has succeeded.")
	scene.members[0].Workers = 3
	scene.pass(pollEvery)
	s.show(scene) // which only names the job
	s.Shows("#totals span:nth-child(2)", "5 workers")
	s.Shows("#rate .event text", "cedar crashed|birch left|3 nodes joined|elm joined")
	s.Shows("#nodes tbody .col-state", "alive|left|failed|alive")
	s.Await(`all('#rate .band').length`, "4")
	s.Await(overlaps, "0")

	const background = `getComputedStyle(document.body).backgroundColor`
	s.Await(background, "rgb(244, 245, 247)")
	s.Theme("dark")
	s.Await(background, "rgb(12, 14, 18)")
	s.Await(`performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length`, "0")
}

func testStall(_ *testing.T, s stage) {
	scene := newScene("ash", "birch")
	scene.pass(6 * time.Second)
	scene.stalled, scene.job.Waiting = true, "room for a leaver's cells"
	scene.pass(5 * time.Second)
	s.show(scene)
	s.Shows("#job-note.stalled p, #job-figures div:first-child dd", "0 FLOP/s|No progress for 5 s. phx why lu-1 has the details.")
	s.Shows("#job-note code", "phx why lu-1")
	s.Await(`texts('#job-note li').includes("room for a leaver's cells")`, "true")
}

func testNames(_ *testing.T, s stage) {
	const markup = `<img src=x>"'&amp;</svg>`
	scene := newScene(markup, "__proto__", strings.Repeat("W", 64))
	scene.members[0].Labels = map[string]string{"<u>": markup}
	scene.job.ID, scene.job.App, scene.job.Unit, scene.job.Waiting = markup, markup, markup, markup
	scene.pass(2 * time.Second)
	s.show(scene)
	s.Shows("#job-id, #jobs [aria-pressed=true]", markup+"|"+markup)
	s.Shows("#job-note p", "Waiting for "+markup+".")
	s.Shows("#nodes tbody .col-node .name", "__proto__|"+markup+"|<u>="+markup+"|"+strings.Repeat("W", 64))
	scene.end(errors.New(markup))
	scene.pass(pollEvery)
	s.show(scene)
	s.Shows("#job-note li, #jobs td.col-note", markup+"|"+markup)
	s.Await(`all('main img, main u').length`, "0")
	const fits = `document.documentElement.scrollWidth <= innerWidth`
	s.Await(fits, "true")
	s.Narrowly(func() { s.Await(fits, "true") })
}

func testCrowd(_ *testing.T, s stage) {
	names := crowd(200)
	scene := newScene(names[:150]...)
	for _, name := range names[150:] {
		scene.join(name)
		scene.pass(pollEvery)
	}
	scene.depart("gpu-77", "failed")
	scene.pass(2 * time.Second)
	s.show(scene)
	s.Await(`[all('#graph .node').length, all('#nodes tbody tr').length]`, "200,200")
	s.Shows("#graph .node.failed text", "gpu-77")
	s.Await(overlaps, "0")
	// Names are a line's height apart on the ring, and there are enough to find one's way.
	s.Await(`(named => named.length > 40 && named.every(a => named.every(b => a === b || Math.hypot(a.e - b.e, a.f - b.f) > 11)))(
		all('#graph .node').filter(e => e.querySelector('text').textContent).map(e => e.getCTM()))`, "true")

	s.Do(chromedp.Click(chromedp.CSS("#nodes th.col-mailbox button")))
	s.Shows("#nodes tbody tr:first-child .name", "gpu-200")
	s.Do(chromedp.SendKeys(chromedp.CSS("#filter"), "failed"))
	s.Shows("#nodes tbody .name", "gpu-77")
}

func testEnd(_ *testing.T, s stage) {
	s.Shows("#status-word", "Connecting")
	scene := newScene("ash", "birch")
	scene.Lost = "connection refused"
	s.show(scene)
	s.Shows("#status-word, #nodes tbody .name", "Cluster gone|ash|birch")
	s.Await(`texts('#status-note').includes('connection refused')`, "true")

	scene.pass(time.Second)
	s.show(scene)
	s.Shows("#status-word", "Waiting") // for the next state
	s.server.Listener.Close()
	s.server.CloseClientConnections()
	s.Shows("#status-word, #nodes tbody .name", "Disconnected|ash|birch")
}

func testTasks(_ *testing.T, s stage) {
	scene := newScene("ash", "birch")
	scene.job.Tasks = &inspect.TaskCounts{Waiting: 400, Running: 4, Done: 93, Failed: 3}
	scene.pass(5 * time.Second)
	s.show(scene)
	s.Shows("#job-figures div:nth-child(n+5) > *", "Waiting|400|Running|4|Succeeded|93|Failed|3")
}

func testQueue(_ *testing.T, s stage) {
	scene := newScene("ash", "birch")
	short := history.Job{ID: "short & sweet", User: "bob"}
	scene.record(short.Started(), short.Ended(nil))
	scene.others = []inspect.Job{
		{ID: "low", State: inspect.Queued, Waiting: "2 GiB on ash", AgeSeconds: 1},
		{ID: "held", State: inspect.Paused, AgeSeconds: 1},
		{ID: "high", State: inspect.Queued, Priority: 5, Waiting: "cores", AgeSeconds: 1},
	}
	scene.pass(5 * time.Second)
	s.show(scene)
	s.Shows("#jobs td.col-job", "lu-1|high|low|held|short & sweet")
	s.Shows("#jobs .badge", "running|queued|queued|paused|succeeded")
	s.Shows("#jobs-caption, #jobs td.col-note", "1 running · 2 queued · 1 paused|waiting for cores|waiting for 2 GiB on ash")
	for _, c := range []struct {
		row  int
		want string
	}{
		{5, "short & sweet|This job has succeeded."},
		{4, "held|This job is paused. phx resume held lets it go on."},
		{3, "low|This job is queued, and waits for 2 GiB on ash."},
	} {
		s.Do(chromedp.Click(chromedp.CSS(fmt.Sprintf("#jobs tbody tr:nth-child(%d) button", c.row))))
		s.Shows("#job-id, #job-note p", c.want)
		s.Do(chromedp.Reload())
		s.Shows("#job-id, #job-note p", c.want)
	}
}

func testSimilarNames(_ *testing.T, s stage) {
	const long = "a-very-long-name-of-a-compute-node-in-the-second-hall-"
	scene := newScene(long+"01", long+"02", "twin", "twin")
	scene.pass(2 * time.Second)
	s.show(scene)
	s.Shows("#nodes .tag", "03c00000|04c00000")
	s.Await(`new Set(all('#graph .node text').map(e => e.textContent)).size`, "4")
	// Each name's last letter is what a finger would hit at that place, also once the table has scrolled.
	const endsInSight = `all('#nodes button .split :last-child').every(e => {
		e.scrollIntoView({block: 'center'});
		all('#nodes .scroll')[0].scrollLeft = 500;
		const box = e.getBoundingClientRect();
		return document.elementFromPoint(box.right - 3, box.top + 5) === e && e.scrollWidth <= e.clientWidth;
	})`
	s.Await(endsInSight, "true")
	s.Narrowly(func() { s.Await(endsInSight+` && all('#nodes .scroll')[0].scrollLeft`, "500") })

	s.Do(chromedp.SendKeys(chromedp.CSS("#filter"), "04c00000"))
	s.Shows("#nodes td.col-node", "twin04c00000")
	s.Do(chromedp.Focus(chromedp.CSS("#nodes th:last-child button")), chromedp.KeyEvent("\t"), chromedp.KeyEvent("\r"))
	s.Shows("#nodes [aria-pressed=true], #graph-caption", "twin: 1 link|twin")
	s.Do(chromedp.Reload())
	s.Await(`all('#nodes tbody tr').length`, "4")
}
