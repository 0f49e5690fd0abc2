package rank

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/internal/state"
)

// A rank's run is a series of events: sends, safepoints, and the outcomes of receives, probes
// and tests. The log has the outcomes, and a count and a sum of the rest. A replay calls the
// rank's function anew, and feeds it the log until it has had as many events.

const (
	// entryBytes is what a message takes beyond its bytes, in a log or an inbox.
	entryBytes = 64
	// longLog is the size at which a rank without a safepoint warns of that.
	longLog = 16 << 20
	// Of a large message, the sum covers sampleBytes in each of sampleCount places. All
	// of it would take as long as the send.
	sampleBytes, sampleCount = 64, 32
)

// format numbers the encodings of [saved] and of the ranks' messages. Checkpoints hold both, so a
// change to either takes a new number, and keeps the code for the old.
const format = 1

// saved is the part of a rank that travels.
type saved struct {
	// Stages has at least the first, which begins with the rank's function; see [Safepoint].
	Stages []stage
	// Yielded is set if the rank goes on at a message to itself, and not at one from another.
	Yielded, Done, HadSafepoint bool
	Result                      []byte
	Progress                    float64

	// These are set only in an encoding. StateSum is that of the rank's state, in an audit.
	Inbox    []arrival
	StateSum uint32
}

// stage is a part of the run that begins with a snapshot.
type stage struct {
	Snapshot []byte
	// Splits, OneWay and Windows are the rank's counts at the snapshot.
	Splits  uint64
	OneWay  map[uint64]int
	Windows map[uint64]*traffic
	Log     []entry
	Events  int64
	Sum     uint32
}

// entry is the outcome of an event, or else of a run of probes and tests that found nothing.
type entry struct {
	arrival
	// Index says which request of a WaitAny it completes. Of a probe, Packet has
	// only the header, and Index the length of the body.
	Index  int
	Misses int
}

var savedCodec = mustCodec[saved]()

func mustCodec[T any]() state.Value[T] {
	codec, err := state.ValueOf[T]()
	if err != nil {
		panic(err)
	}
	return codec
}

// replay is where a rank is in its log.
type replay struct {
	// restored is set from the decoding of a rank until the end of its replay, and replaying during that.
	restored, replaying, closing bool
	// audited is set under package celltest.
	audited bool
	// toReturn is set in the copy that [process.auditEnd] makes, whose log ends where the rank has returned.
	toReturn bool

	// These are of the stage that is being replayed.
	stage, entries, misses int
	events                 int64
	sum                    uint32

	// arena has the small messages of the log, which would each keep a block of the runtime's alive.
	arena []byte
	// keptBytes is the size of the stages, and logBytes that of the last one's log.
	keptBytes, logBytes int64
	// splits makes the contexts of new communicators differ. oneWay has, by context, the
	// collectives in a row that did not wait for all ranks; see [begin].
	splits uint64
	oneWay map[uint64]int
	// windows is by context too. gets counts the calls of Get that await a fence.
	windows map[uint64]*traffic
	gets    int
}

func (p *process) current() *stage { return &p.Stages[len(p.Stages)-1] }

// Audit is called by package celltest. The rank then replays as soon as it is decoded, and checks its state.
func (p *process) Audit() { p.audited = true }

func (p *process) AppendBinary(b []byte) ([]byte, error) {
	travels := p.saved
	travels.Inbox, travels.Stages = p.inbox.all(), slices.Clone(p.Stages)
	// The codec takes a slice up to its capacity.
	for i := range travels.Inbox {
		travels.Inbox[i].Packet = slices.Clip(travels.Inbox[i].Packet)
	}
	for i, s := range travels.Stages {
		travels.Stages[i].Snapshot, travels.Stages[i].Log = slices.Clip(s.Snapshot), slices.Clip(s.Log)
	}
	travels.Inbox, travels.Stages = slices.Clip(travels.Inbox), slices.Clip(travels.Stages)
	if p.audited && !p.restored {
		travels.StateSum = p.stateSum()
	}
	return savedCodec.Append(append(b, format), travels)
}

func (p *process) UnmarshalBinary(data []byte) (err error) {
	if len(data) == 0 || data[0] != format {
		return fmt.Errorf("a rank's state is not in format %d: build the program with the phx that wrote it, or a later one", format)
	}
	if p.saved, err = savedCodec.Decode(data[1:]); err != nil {
		return err
	} else if !p.Done && len(p.Stages) == 0 {
		return errors.New("a rank has no log")
	}
	for _, m := range p.Inbox {
		if len(m.Packet) < headerBytes {
			return errPacket
		}
		p.inbox.add(m)
	}
	for _, s := range p.Stages {
		if slices.ContainsFunc(s.Log, func(e entry) bool { return e.Misses <= 0 && len(e.Packet) < headerBytes }) {
			return errPacket
		}
		p.logBytes = s.logBytes()
		p.keptBytes += p.logBytes + int64(len(s.Snapshot))
	}
	// One that has yielded with no event has not begun.
	p.Inbox, p.restored = nil, !p.Done && (!p.Yielded || len(p.Stages) > 1 || p.Stages[0].Events > 0)
	if !p.audited || !p.restored {
		return nil
	}
	want := p.StateSum
	if err = p.runReplay(); err == nil && want != 0 && p.stateSum() != want {
		err = p.diverged("has come to another state")
	}
	return err
}

// auditEnd replays a copy of a rank that has just returned. A variable that is missing from the
// state may show only now, in the result or in what the rank has sent after its loop.
func (p *process) auditEnd(result []byte) error {
	data, err := p.AppendBinary(nil)
	if err != nil {
		return err
	}
	again := newProcess(p.program, p.id)
	again.audited, again.toReturn = true, true
	if err = again.UnmarshalBinary(data); err == nil && !bytes.Equal(again.Result, result) {
		err = p.diverged("has returned another result")
	}
	return errors.Join(err, again.Close())
}

func (s stage) logBytes() (size int64) {
	for _, e := range s.Log {
		size += entryBytes + int64(len(e.Packet))
	}
	return size
}

// runReplay brings a rank that has been decoded to where it was.
func (p *process) runReplay() error {
	p.replaying, p.StateSum = true, 0
	err := p.run()
	p.restored, p.windowBegan = false, p.now() // the replay is no part of its load
	return err
}

func (p *process) atEnd() bool { return p.stage == len(p.Stages)-1 && p.events == p.current().Events }

// endReplay leaves the rank as it was when it was encoded: yielded, or waiting in the call that it is in.
func (p *process) endReplay() {
	p.checkStage()
	p.replaying = false
	for _, r := range p.requests {
		p.inbox.post(r)
	}
	if p.Yielded {
		p.park()
	}
}

func (p *process) checkStage() {
	if s := p.Stages[p.stage]; p.sum != s.Sum || p.entries != len(s.Log) {
		p.fail(p.diverged("has sent something else"))
	}
}

func (p *process) diverged(what string) error {
	return fmt.Errorf("rank %d %s when it was replayed from its last safepoint. Its state there may lack a variable, "+
		"or it goes by the clock, the order of a map, or random numbers that are not in that state", p.id, what)
}

// beginEvent counts an event that has no outcome.
func (p *process) beginEvent() {
	switch {
	case p.closing: // a deferred call of the rank's
		panic(closed{})
	case !p.replaying:
		p.current().Events++
	case p.events == p.Stages[p.stage].Events:
		p.fail(p.diverged("has made another call, at " + callSite() + ","))
	default:
		p.events++
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hash adds a send to the sum, and reports whether it is to be muted.
func (p *process) hash(to vnode.ID, header, body []byte) (muted bool) {
	sum := &p.sum
	if !p.replaying {
		sum = &p.current().Sum
	}
	*sum = crc32.Update(*sum+uint32(to)*0x9e3779b1+uint32(len(body)), castagnoli, header)
	if len(body) <= sampleBytes*sampleCount || p.audited {
		*sum = crc32.Update(*sum, castagnoli, body)
		return p.replaying
	}
	for i := range sampleCount {
		*sum = crc32.Update(*sum, castagnoli, body[(len(body)-sampleBytes)/(sampleCount-1)*i:][:sampleBytes])
	}
	return p.replaying
}

// nextOutcome returns the outcome of an event from the log, if the rank is being replayed.
// At the log's end the replay is over, and the event is new.
func (p *process) nextOutcome() (_ entry, replayed bool) {
	if p.closing {
		panic(closed{})
	} else if p.replaying && p.atEnd() && !p.Yielded && !p.toReturn {
		p.endReplay()
	}
	if !p.replaying {
		return entry{}, false
	}
	log := p.Stages[p.stage].Log
	if p.beginEvent(); p.entries == len(log) {
		p.fail(p.diverged("has made another call, at " + callSite() + ","))
	}
	e := log[p.entries]
	if p.misses++; p.misses >= e.Misses {
		p.entries, p.misses = p.entries+1, 0
	}
	return e, true
}

// replayed is nextOutcome for a call that must have found a message.
func (p *process) replayed(want pattern) (entry, bool) {
	e, replayed := p.nextOutcome()
	if replayed {
		p.checkOutcome(e, want)
	}
	return e, replayed
}

func (p *process) checkOutcome(e entry, want pattern) {
	if e.Misses > 0 || !want.matches(e.arrival) {
		p.fail(p.diverged("has asked for another message, at " + callSite() + ","))
	}
}

// record logs the outcome of a new event.
func (p *process) record(e entry) {
	s := p.current()
	if s.Events++; e.Misses > 0 && len(s.Log) > 0 && s.Log[len(s.Log)-1].Misses > 0 {
		s.Log[len(s.Log)-1].Misses++
		return
	}
	if size := len(e.Packet); size > 0 && size <= headerBytes+smallBytes {
		if size > cap(p.arena)-len(p.arena) {
			p.arena = make([]byte, 0, max(size, int(min(p.logBytes, 16*smallBytes)), 256))
		}
		start := len(p.arena)
		p.arena = append(p.arena, e.Packet...)
		e.Packet, p.arena = p.arena[start:], p.arena[:min(cap(p.arena), (start+size+7)&^7)] // the next is aligned too
	}
	e.Packet = slices.Clip(e.Packet)
	size := entryBytes + int64(len(e.Packet))
	s.Log, p.logBytes, p.keptBytes = append(s.Log, e), p.logBytes+size, p.keptBytes+size
	if !p.HadSafepoint && p.logBytes >= longLog && p.logBytes-size < longLog {
		p.ctx.Send(cell.Driver, tagLongLog, nil)
	}
}
