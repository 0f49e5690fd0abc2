package ui

import (
	"flag"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "write pictures of the tests' pages to this `folder`")

// stage shows scenes in a browser.
type stage struct {
	tab
	feed   *feed
	server *httptest.Server
}

func (s stage) show(scene *scene) { s.feed.publish(scene.state) }

func (s stage) photograph(prefix string) {
	for _, scheme := range []string{"dark", "light"} {
		s.theme(scheme)
		s.capture(prefix + "-" + scheme + ".png")
	}
	s.narrowly(func() { s.capture(prefix + "-narrow.png") })
}

// narrowly calls f while the window is as wide as a phone.
func (s stage) narrowly(f func()) {
	const fitted = `all('#cells').every(c => c.width === Math.round(c.getBoundingClientRect().width))`
	s.do(chromedp.EmulateViewport(390, 1700))
	s.await(`innerWidth === 390 && `+fitted, "true")
	f()
	s.do(chromedp.EmulateViewport(windowWidth, windowHeight))
}

// The parts share a browser, which is slow to start.
func TestPage(t *testing.T) {
	t.Parallel()
	browser := openBrowser(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T, stage)
	}{
		{"three nodes", testThreeNodes}, {"a stall", testStall}, {"names", testNames}, {"a crowd", testCrowd}, {"the end", testEnd},
	} {
		t.Run(part.name, func(t *testing.T) {
			s := stage{tab: tab{t, browser.ctx}, feed: &feed{}}
			s.server = httptest.NewServer(listen(t).guard(routes(s.feed)))
			defer s.server.Close()
			defer s.server.CloseClientConnections()
			defer s.do(chromedp.Navigate("about:blank"))
			s.theme("light")
			s.do(chromedp.Navigate(s.server.URL))
			part.run(t, s)
			if *screenshots != "" {
				s.photograph(filepath.Join(*screenshots, strings.ReplaceAll(part.name, " ", "-")))
			}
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
	s.shows("#totals span", "3 nodes|6 workers|2 links|1 job")
	s.shows("#job-figures div:first-child dd", "3.00 GFLOP/s")
	s.shows("#link-kinds li", "TCP1 · 250 µs|QUIC1 · 2.3 ms|relayed1")
	s.shows("#graph-times text", "250 µs|2.3 ms")
	s.shows("tbody .col-cpu, tbody .col-mailbox", "150%|–|150%|1.0 MiB|150%|2.0 MiB")
	s.shows("#holders li", "ash4|birch4|cedar4")
	s.await(lastCell+`[0][3] > 0`, "true")

	steady, cedars := s.value(layout), s.value(lastCell)
	scene.pass(4 * time.Second)
	s.show(scene)
	s.shows("#job-figures div:nth-child(3) dd", "10 s")
	if now := s.value(layout); now != steady {
		t.Errorf("an update has moved the layout from\n%s to\n%s", steady, now)
	}

	s.do(chromedp.Click(chromedp.CSS("tbody tr:nth-child(2) .name")))
	s.shows("#graph-caption", "birch: 2 links, relays for 1 pair")
	s.do(chromedp.KeyEvent("\x1b"))

	scene.join("elm")
	scene.pass(5 * time.Second)
	scene.depart("birch", "left")
	scene.pass(time.Second)
	scene.depart("cedar", "failed")
	scene.pass(4 * time.Second)
	s.show(scene)
	s.await(lastCell+`.join() !== '`+cedars+`'`, "true")
	s.shows("#holders li", "ash4|elm4")

	scene.job = nil
	scene.pass(time.Second)
	s.show(scene)
	s.do(chromedp.Reload())
	s.shows("#job-note p", "This job has ended.")
	scene.members[0].Workers = 3
	scene.pass(pollEvery)
	s.show(scene) // which only names the job
	s.shows("#totals span:nth-child(2)", "5 workers")
	s.shows("#rate .event text", "cedar crashed|birch left|3 nodes joined|elm joined")
	s.shows("tbody .col-state", "alive|left|failed|alive")
	s.await(`all('#rate .band').length`, "4")
	s.await(overlaps, "0")

	const background = `getComputedStyle(document.body).backgroundColor`
	s.await(background, "rgb(244, 245, 247)")
	s.theme("dark")
	s.await(background, "rgb(12, 14, 18)")
	s.await(`performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length`, "0")
}

func testStall(_ *testing.T, s stage) {
	scene := newScene("ash", "birch")
	scene.pass(6 * time.Second)
	scene.stalled, scene.job.Waiting = true, "room for a leaver's cells"
	scene.pass(5 * time.Second)
	s.show(scene)
	s.shows("#job-note.stalled p, #job-figures div:first-child dd", "0 FLOP/s|No progress for 5 s. phx why lu-1 has the details.")
	s.shows("#job-note code", "phx why lu-1")
	s.await(`texts('#job-note li').includes("room for a leaver's cells")`, "true")
}

func testNames(_ *testing.T, s stage) {
	const markup = `<img src=x>"'&amp;</svg>`
	scene := newScene(markup, "__proto__", strings.Repeat("W", 64))
	scene.members[0].Labels = map[string]string{"<u>": markup}
	scene.job.ID, scene.job.App, scene.job.Unit, scene.job.Waiting = markup, markup, markup, markup
	scene.pass(2 * time.Second)
	s.show(scene)
	s.shows("#job-tabs [aria-pressed=true]", markup)
	s.shows("#job-note p", "Waiting for "+markup+".")
	s.shows("tbody .col-node .name", "__proto__|"+markup+"|<u>="+markup+"|"+strings.Repeat("W", 64))
	s.await(`all('main img, main u').length`, "0")
	const fits = `document.documentElement.scrollWidth <= innerWidth`
	s.await(fits, "true")
	s.narrowly(func() { s.await(fits, "true") })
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
	s.await(`[all('#graph .node').length, all('tbody tr').length]`, "200,200")
	s.shows("#graph .node.failed text", "gpu-77")
	s.await(overlaps, "0")
	// Names are a line's height apart on the ring, and there are enough to find one's way.
	s.await(`(named => named.length > 40 && named.every(a => named.every(b => a === b || Math.hypot(a.e - b.e, a.f - b.f) > 11)))(
		all('#graph .node').filter(e => e.querySelector('text').textContent).map(e => e.getCTM()))`, "true")

	s.do(chromedp.Click(chromedp.CSS("th.col-mailbox button")))
	s.shows("tbody tr:first-child .name", "gpu-200")
	s.do(chromedp.SendKeys(chromedp.CSS("#filter"), "failed"))
	s.shows("tbody .name", "gpu-77")
}

func testEnd(_ *testing.T, s stage) {
	s.shows("#status-word", "Connecting")
	scene := newScene("ash", "birch")
	scene.Lost = "connection refused"
	s.show(scene)
	s.shows("#status-word, tbody .name", "Cluster gone|ash|birch")
	s.await(`texts('#status-note').includes('connection refused')`, "true")

	scene.pass(time.Second)
	s.show(scene)
	s.shows("#status-word", "Waiting") // for the next state
	s.server.Listener.Close()
	s.server.CloseClientConnections()
	s.shows("#status-word, tbody .name", "Disconnected|ash|birch")
}
