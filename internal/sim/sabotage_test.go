package sim

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// The tests here show that the simulator's checks can fail. Each breaks a contract at
// one of the simulator's own boundaries, which no fault of a scenario would do.

// sabotageSeeds is how many seeds a sabotage may take to be caught.
const sabotageSeeds = 200

// sabotage must be caught by a check of a promise, whose report has the given words.
type sabotage struct {
	name   string
	breaks promise
	words  string
	apply  func(w *world)
}

func TestSabotageOfASpaceIsCaught(t *testing.T) {
	testSabotage(t, newScenario, 0, []sabotage{
		{"drop a message", onceInOrder, "before message", tamper(isMessage, drop)},
		{"drop the mail for an unheld ID", mailWaits, "never reached", tamper(isWaitingMail, drop)},
		{"repeat a message", onceInOrder, "which has had it", tamper(isMessage, repeat)},
		{"delay a message behind later ones", onceInOrder, "before message", tamper(isMessage, delay)},
		{"let a message overtake bulk to the same ID", onceInOrder, "before message", func(w *world) {
			s := w.load.(*spaceLoad)
			w.load = saboteur{workload: s, onReceive: func(n, from *node, head, body []byte) {
				for _, p := range s.running {
					p.Owner = overtaker{p}
				}
				s.receive(n, from, head, body)
			}}
		}},
		{"corrupt a message", onceInOrder, "changed", tamper(isMessage, corrupt)},
		{"drop a state", onceInOrder, "never got state", tamper(isState, drop)},
		{"repeat a state", onceInOrder, "which has had it", tamper(isState, repeat)},
		{"corrupt a state", onceInOrder, "not due to it", tamper(isState, corrupt)},
		{"drop a frame of any kind", progress, "", tamper(isAny, drop)},
		{"hide failures", progress, "", hideFailures},
		{"report a failure without a cause", crashesTold, "nobody has crashed", func(w *world) {
			s := w.load.(*spaceLoad)
			w.after(2*time.Second, func() {
				for _, p := range filter(s.running, (*process).usable) {
					p.node.do(func() { p.Lose(func(at ownership.Endpoint) bool { return at != p.at }) })
				}
			})
		}},
		{"let a joiner found a space of its own", oneHolder, "both hold", func(w *world) {
			s := w.load.(*spaceLoad)
			w.after(time.Second, func() {
				if first := filter(s.running, (*process).usable); len(first) > 0 {
					p := &process{node: first[0].node}
					s.open(p)
					p.founder = first[0].founder
				}
			})
		}},
		{"give a process more credit", bounded, "may send", overrun(2, 1)},
		{"give a process a larger total", bounded, "may send", overrun(1, 4)},
		{"stop a node for long, in a run that allows no failure", crashesTold, "for failed", func(w *world) {
			w.after(time.Second, func() { w.stopFor(w.living[0], time.Minute) })
		}},
	})
}

func TestSabotageOfAJobIsCaught(t *testing.T) {
	testSabotage(t, newScenario, 1, []sabotage{
		{"drop a frame with data", progress, "", tamper(hasBody, drop)},
		{"hide failures", progress, "", hideFailures},
		{"report a failure without a cause", crashesTold, "nobody has crashed", func(w *world) {
			j := w.load.(*jobLoad)
			w.after(time.Second, func() {
				if d := j.driver; d != nil && !w.troubled {
					other := pick(w, without(w.living, d.node)...)
					d.node.do(func() {
						j.lost(d.node, other)
						j.found(d.node, other)
						w.troubled = false
					})
				}
			})
		}},
		{"save a cell with a wrong value", crashesTold, "differs from a serial run", onSave(func(c *testCell) { c.Value++ })},
		{"move a cell with a wrong value", onceInOrder, "differs from a serial run", onSave(func(c *testCell) { c.Value++ })},
		{"save a cell as before its last sends", crashesTold, "a checkpoint has cell", onSave(func(c *testCell) { clear(c.Sent[:maxCells]) })},
		{"save a cell as before its last receives", crashesTold, "in place of", onSave(func(c *testCell) { clear(c.Got[:]) })},
		{"save a cell as before its last output", crashesTold, "the driver gets output", onSave(func(c *testCell) { c.Sent[maxCells] = 0 })},
		{"corrupt the checkpoint on disk", crashesTold, "cannot start the job", func(w *world) {
			j := w.load.(*jobLoad)
			w.load = saboteur{workload: j, onEnded: func() {
				if j.saved != nil {
					j.saved = truncated{j.saved}
				}
			}}
		}},
	})
}

// testSabotage tries every other seed, from firstSeed on.
func testSabotage(t *testing.T, scenario func(uint64, io.Writer) *world, firstSeed uint64, all []sabotage) {
	for _, s := range all {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var last error
			for seed := firstSeed; seed < 2*sabotageSeeds; seed += 2 {
				w := scenario(seed, nil)
				s.apply(w)
				err := w.play()
				if v, ok := errors.AsType[*violationError](err); ok && v.broken == s.breaks && strings.Contains(v.detail, s.words) {
					t.Logf("caught by seed %d: %v", seed, v)
					return
				} else if err != nil {
					last = err
				}
			}
			t.Errorf("no seed broke %s with %q; the last error was: %v", s.breaks, s.words, last)
		})
	}
}

func TestAForgedRouteIsCaught(t *testing.T) {
	// In a chain, node 3 offers node 2 a new route to one of the ends.
	for words, dest := range map[string]int{"loops": 0, "a search finds": 5} {
		w := newWorld(network{shape: chain, size: 6, latency: time.Millisecond})
		err := w.try(func() {
			startAll(w)
			n, forged := w.nodes[2], dsdv.Update{Dest: w.nodes[dest].id, Seq: 1000}
			n.do(func() { n.table.Receive(w.nodes[3].id, dsdv.Message{Updates: []dsdv.Update{forged}}) })
			w.settle(time.Minute)
		})
		if v, ok := errors.AsType[*violationError](err); !ok || v.broken != soundRoutes || !strings.Contains(v.detail, words) {
			t.Errorf("got %v, want a report with %q", err, words)
		}
	}
}

// saboteur stands between the network and a workload.
type saboteur struct {
	workload
	onReceive    func(n, from *node, head, body []byte)
	onEnded      func()
	hideFailures bool
}

func (s saboteur) receive(n, from *node, head, body []byte) {
	if s.onReceive != nil {
		s.onReceive(n, from, head, body)
	} else {
		s.workload.receive(n, from, head, body)
	}
}

func (s saboteur) lost(n, other *node) {
	if !s.hideFailures {
		s.workload.lost(n, other)
	}
}

func (s saboteur) ended(n *node) {
	if s.workload.ended(n); s.onEnded != nil {
		s.onEnded()
	}
}

// overtaker sends the short messages for one ID as if they had no order with its long ones.
type overtaker struct{ *process }

func (o overtaker) Dial(node peer.ID) delivery.Conn {
	conn := o.process.Dial(node)
	outlet := conn.Outlet
	conn.Outlet = delivery.OutletFunc(func(rec *flow.Record) {
		if len(rec.Bulk.Bytes) == 0 && rec.Order.First == rec.Order.Last && rec.Order.Last < spaceIDs {
			rec.Order.Sender = ^rec.Order.Sender
		}
		outlet.Send(rec)
	})
	return conn
}

func hideFailures(w *world) { w.load = saboteur{workload: w.load, hideFailures: true} }

// tamper has harm handle one frame above the flows, of those whose body matches.
func tamper(matches func(load workload, body []byte) bool, harm func(n *node, body []byte, deliver func(body []byte))) func(*world) {
	return func(w *world) {
		load, done := w.load, false
		w.load = saboteur{workload: load, onReceive: func(n, from *node, head, body []byte) {
			if done || !matches(load, body) || !w.healed && !w.oneIn(5) {
				load.receive(n, from, head, body)
				return
			}
			done, head = true, bytes.Clone(head)
			harm(n, body, func(body []byte) { load.receive(n, from, head, bytes.Clone(body)) })
		}}
	}
}

func isAny(workload, []byte) bool          { return true }
func hasBody(_ workload, body []byte) bool { return len(body) > 0 }

func isMessage(load workload, body []byte) bool {
	return slices.ContainsFunc(load.(*spaceLoad).messages, func(m *message) bool { return bytes.Equal(m.data, body) })
}

// isWaitingMail matches a message that has waited for a holder, and that no later one follows.
func isWaitingMail(load workload, body []byte) bool {
	s := load.(*spaceLoad)
	return s.healed && slices.ContainsFunc(s.messages, func(m *message) bool {
		return !m.unheld.Empty() && bytes.Equal(m.data, body) && slices.Index(m.sender.outbox, m) == len(m.sender.outbox)-1
	})
}

func isState(load workload, body []byte) bool {
	return slices.ContainsFunc(load.(*spaceLoad).transfers, func(t *transfer) bool { return bytes.Equal(t.state, body) })
}

func drop(*node, []byte, func([]byte)) {}

func repeat(_ *node, body []byte, deliver func([]byte)) {
	deliver(body)
	deliver(body)
}

func delay(n *node, body []byte, deliver func([]byte)) {
	n.after(time.Second, func() { deliver(body) })
}

func corrupt(_ *node, body []byte, deliver func([]byte)) {
	body = bytes.Clone(body)
	body[len(body)-1]++
	deliver(body)
}

// overrun lowers the limits that the checks go by, once some processes have the old ones.
func overrun(credit, total int64) func(*world) {
	return func(w *world) {
		limits := &w.load.(*spaceLoad).limits
		w.after(time.Second, func() { limits.Credit, limits.Total = limits.Credit/credit, limits.Total/total })
	}
}

func onSave(harm func(*testCell)) func(*world) {
	return func(w *world) { w.load.(*jobLoad).onSave = harm }
}

// truncated is a checkpoint that has lost its second half.
type truncated struct{ checkpoint.File }

func (f truncated) Size() int64 { return f.File.Size() / 2 }

func (f truncated) ReadAt(p []byte, offset int64) (int, error) {
	return io.NewSectionReader(f.File, 0, f.Size()).ReadAt(p, offset)
}
