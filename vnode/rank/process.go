package rank

import (
	"errors"
	"fmt"
	"iter"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// stackBytes is about what a rank takes before it has any data.
	stackBytes = 8 << 10
	// loadWindow is the time over which a rank's use of a core is measured.
	loadWindow = 200 * time.Millisecond
)

// program is what all ranks of a job share.
type program struct {
	main   func(*Comm) ([]byte, error)
	size   int
	memory int64
}

// process runs a rank as a coroutine within the handlers of a cell. A handler resumes it, and
// ends when it waits or yields, and the rank's sends then take effect.
type process struct {
	*program
	id int
	// saved travels with the cell, and so does inbox.
	saved
	inbox inbox

	// resume and stop are nil until the coroutine has been made, and once it has ended. suspend is its own side.
	resume  func() (struct{}, bool)
	stop    func()
	suspend func(struct{}) bool
	failure error
	// ctx is that of the handler under way.
	ctx turn
	outbox

	// While the rank waits, in is its call. A plain receive waits for want, and gets it in handed.
	in      call
	want    pattern
	wanting bool
	handed  arrival
	// requests has those that the rank has not completed, the oldest first.
	requests []*Request
	// A rank that is resumed with locating set only says where it is, in site.
	locating bool
	site     string

	replay
	snapshots
	meter
}

// meter measures for how much of the time a rank runs.
type meter struct {
	born time.Time
	// These are since born.
	turnBegan, windowBegan time.Duration
	busy, busyBefore       time.Duration
	load                   float64
}

func (m *meter) now() time.Duration { return time.Since(m.born) }

func (m *meter) endTurn() {
	now := m.now()
	if m.busy += now - m.turnBegan; now-m.windowBegan >= loadWindow {
		recent := float64(m.busy-m.busyBefore) / float64(now-m.windowBegan)
		if m.windowBegan, m.busyBefore = now, m.busy; m.load == 0 {
			m.load = recent
		}
		m.load = (m.load + recent) / 2
	}
}

func newProcess(shared *program, id int) *process {
	return &process{program: shared, id: id, saved: saved{Stages: []stage{{}}, Yielded: true}, meter: meter{born: time.Now()}}
}

var errPacket = errors.New("a message between ranks is malformed")

func (p *process) Handle(ctx cell.Context, msg cell.Message) error {
	if p.ctx, p.unsent = ctx.(turn), false; p.restored {
		if err := p.runReplay(); err != nil {
			return err
		}
	}
	if !p.take(msg) {
		return p.failure
	}
	p.turnBegan = p.now()
	defer p.endTurn()
	return p.run()
}

// take reports whether the rank can go on with a message, or else keeps that for later.
func (p *process) take(msg cell.Message) (goOn bool) {
	m := arrival{From: int(msg.From), Packet: msg.Data}
	if len(m.Packet) > headerBytes+smallBytes {
		m.owner = p.ctx.Hold()
	}
	switch {
	case msg.Tag == tagQuery:
		p.answer()
	case msg.Tag == tagRun:
		p.Yielded, goOn = false, true
	case len(m.Packet) < headerBytes:
		p.failure = errPacket
	case p.Done && m.Packet.call() == callRecv: // as in MPI, nobody has to receive it
	case p.wanting && len(p.inbox.posted) == 0 && p.want.matches(m):
		p.handed, p.wanting, goOn = m, false, true
	default:
		claimed := p.inbox.add(m)
		goOn = !p.Done && !p.Yielded && claimed == (p.in == callWait) && (claimed || p.want.matches(m))
	}
	return goOn
}

// run resumes the rank, until it waits, yields or ends.
func (p *process) run() error {
	if p.resume == nil {
		p.resume, p.stop = iter.Pull(p.coroutine)
	}
	if _, alive := p.resume(); !alive {
		p.resume, p.stop = nil, nil
	}
	return p.failure
}

// These panics unwind a rank: because its cell is closed, or because it has made a mistake.
type (
	closed  struct{}
	mistake struct{ error }
)

func (p *process) coroutine(suspend func(struct{}) bool) {
	defer func() {
		switch cause := recover().(type) {
		case nil, closed, mistake:
		default:
			p.failure = fmt.Errorf("rank %d: panic: %v\n\n%s", p.id, cause, debug.Stack())
		}
	}()
	p.suspend = suspend
	switch result, err := p.main(&Comm{process: p, rank: p.id, size: p.size}); {
	case p.failure != nil: // the rank has recovered from its mistake
	case err != nil:
		p.failure = fmt.Errorf("rank %d: %w", p.id, err)
	case p.toReturn && p.atEnd():
		p.checkStage()
		p.Result = result
	case p.replaying:
		p.failure = p.diverged("has returned too soon")
	default:
		if p.audited && p.HadSafepoint {
			p.failure = p.auditEnd(result)
		}
		p.saved = saved{Done: true, Result: slices.Clip(result), HadSafepoint: p.HadSafepoint, Progress: 1}
		p.snapshots, p.requests, p.inbox.posted = snapshots{}, nil, nil
	}
}

// failf ends the job for a mistake of the rank's.
func (p *process) failf(format string, args ...any) {
	p.fail(fmt.Errorf("rank %d, at %s: %s", p.id, callSite(), fmt.Sprintf(format, args...)))
}

func (p *process) fail(err error) {
	if p.failure == nil {
		p.failure = err
	}
	panic(mistake{err})
}

// callSite returns the line from which the rank has called this package.
func callSite() string {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	self, _ := frames.Next()
	prefix := strings.TrimSuffix(self.Function, "callSite")
	for {
		frame, more := frames.Next()
		inside := strings.HasPrefix(frame.Function, prefix) || strings.Contains(frame.Function, "/vnode/internal/")
		if !inside || !more {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

// park suspends the rank until a handler resumes it.
func (p *process) park() {
	for p.suspend(struct{}{}) {
		if !p.locating {
			return
		}
		p.site = callSite()
	}
	panic(closed{})
}

// await returns once a message has come that may be for the rank's call.
func (p *process) await() {
	// An audit checks the rank between handlers, and a replay comes before its handler's own message.
	for !p.audited && !p.restored {
		p.unsent = false
		if msg, ok := p.ctx.Next(p.Cost()); !ok {
			break
		} else if p.take(msg) {
			return
		}
	}
	p.park()
}

// pause follows an event. It ends the handler if wanted, so that the rank's sends go out and the
// runtime can move it, and has the rank go on at its next turn.
func (p *process) pause(wanted bool) {
	switch {
	case p.closing: // a deferred call of the rank's, outside any handler
		panic(closed{})
	case p.replaying:
		if p.Yielded && p.atEnd() {
			p.endReplay()
		}
	case wanted:
		p.ctx.Send(vnode.ID(p.id), tagRun, nil)
		p.Yielded = true
		p.park()
	}
}

// receive is an event, and waits for the message. It is good until the rank's next call.
func (p *process) receive(in call, want pattern) arrival {
	p.in, p.want = in, want
	if e, replayed := p.replayed(want); replayed {
		return e.arrival
	}
	var m arrival
	for m.Packet == nil {
		if q := p.inbox.find(want); q != nil {
			m = p.inbox.remove(q)
			break
		}
		p.wanting = true
		p.await()
		m, p.handed, p.wanting = p.handed, arrival{}, false
	}
	p.record(entry{arrival: m})
	return m
}

// answer tells the driver how the rank has ended.
func (p *process) answer() {
	missed := slices.IndexFunc(p.inbox.all(), func(m arrival) bool { return m.Packet.call() != callRecv })
	switch {
	case !p.Done:
		p.ctx.Send(cell.Driver, tagBlocked, []byte(p.Waiting().Text))
	case missed >= 0:
		m := p.inbox.all()[missed]
		lacking := "its part in"
		if c := m.Packet.call(); c == callPut || c == callAccumulate {
			lacking = "a Wait or Fence for"
		}
		p.ctx.Send(cell.Driver, tagMissedCollective, fmt.Appendf(nil, "%s the %v of rank %d", lacking, m.Packet.call(), m.From))
	case p.HadSafepoint:
		p.ctx.Send(cell.Driver, tagResult, p.Result)
	default:
		p.ctx.Send(cell.Driver, tagResultUnsafe, p.Result)
	}
}

// Waiting implements [cell.Waiter].
func (p *process) Waiting() cell.Wait {
	if p.restored && !p.Yielded { // only a replay would find its call, and that may take long
		return cell.Wait{Text: fmt.Sprintf("rank %d in a call that it made before it moved", p.id)}
	} else if p.resume == nil || p.Yielded {
		return cell.Wait{}
	}
	p.locating = true
	p.resume()
	p.locating = false
	from := fmt.Sprint(p.want.from)
	if p.want.from == Any {
		from = "any"
	}
	what := fmt.Sprintf("%v from %s", p.in, from)
	if p.want.collective {
		what = fmt.Sprintf("%v, waiting for %s", p.in, from)
	} else if p.want.tag > 0 {
		what += fmt.Sprint(" with tag ", p.want.tag)
	}
	return cell.Wait{Text: fmt.Sprintf("rank %d in %s, %s", p.id, what, p.site)}
}

// Cost implements [cell.Coster]. The bytes go in steps, since each change is reported.
func (p *process) Cost() cell.Cost {
	const step = 8 << 10
	if p.Done {
		return cell.Cost{Bytes: int64(len(p.Result)), Load: idleLoad}
	}
	bytes := stackBytes + max(p.memory, p.stateBytes) + (p.keptBytes+p.inbox.bytes+step-1)/step*step
	return cell.Cost{Bytes: bytes, Work: 100 * (1 - p.Progress) / float64(p.size), Load: p.load}
}

// idleLoad is that of a rank that has returned. A load of 0 would mean that it is not known.
const idleLoad = 1e-9

// Close unwinds the rank, whose deferred calls run.
func (p *process) Close() error {
	if p.stop != nil {
		p.replaying, p.closing = false, true
		p.endLoans()
		p.stop()
	}
	return nil
}
