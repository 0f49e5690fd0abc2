package sim

import (
	"context"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// action is one thing that the test app's Drive does.
type action struct {
	verb    verb
	to      vnode.Set
	tag     int
	hops    uint32
	padding int
}

type verb int

const (
	verbSend verb = iota
	verbRecv
	verbQuiet
)

// writeScript mixes input that depends on output, input that is only right after a
// quiet, and input that is free to race with both.
func writeScript(w *world, app testApp) (script []action) {
	all := vnode.Range(0, app.cells())
	bulky := w.oneIn(10) // enough to use up the input's credit
	tokens := func() {
		for range w.rng.IntN(5) {
			o := action{to: vnode.Of(vnode.ID(w.rng.Uint64N(all.Len()))), tag: tagToken, hops: w.rng.Uint32N(12)}
			if w.oneIn(5) {
				o.to, o.hops = all, o.hops/4
			}
			if bulky {
				o.padding = w.rng.IntN(100 << 10)
			}
			script = append(script, o)
		}
	}
	for range app.rounds {
		tokens()
		if app.floods && w.oneIn(3) {
			script = append(script, action{to: pick(w, all, vnode.Of(0), vnode.Range(0, 2)), tag: tagFlood, hops: w.rng.Uint32N(16)})
		}
		script = append(script, action{to: all, tag: tagRound})
		tokens()
		outputs := app.steps
		if w.oneIn(2) {
			script = append(script, action{verb: verbQuiet}, action{to: all, tag: tagTally})
			outputs++
		}
		script = append(script, slices.Repeat([]action{{verb: verbRecv}}, outputs*int(app.cells()))...)
	}
	return script
}

// drive is how far one call of Drive has come.
type drive struct {
	script    []action
	sent, got counters
	digest    uint64 // of the output so far, in any order
}

// input returns the data of the next action, and the counters once it is sent.
func (d *drive) input() ([]byte, counters) {
	o, sent := d.script[0], d.sent
	data := sent.stamp(o.to, payload{Value: mix(d.digest, uint64(len(d.script))), Step: o.hops})
	return append(data, make([]byte, o.padding)...), sent
}

func (d *drive) take(msg cell.Message) {
	d.got[msg.From]++
	d.digest += mix(readPayload(msg.Data).Value, uint64(msg.From))
}

// serial runs a job with no runtime: one queue, emptied after each input.
type serial struct {
	context.Context
	running vnode.ID
	queue   []cell.Message
	output  []cell.Message
}

// reference returns the output of each cell.
func reference(app testApp, script []action) (output [maxCells][]payload) {
	var cells []*testCell
	for id := range app.cells() {
		cells = append(cells, &testCell{app: app, id: id})
	}
	s := &serial{Context: context.Background()}
	for d := (drive{script: script}); len(d.script) > 0; d.script = d.script[1:] {
		switch o := d.script[0]; o.verb {
		case verbSend:
			var data []byte
			data, d.sent = d.input()
			s.running = cell.Driver
			s.Multicast(o.to, o.tag, data)
			s.settle(cells)
		case verbRecv:
			msg := s.output[0]
			s.output = s.output[1:]
			d.take(msg)
			output[msg.From] = append(output[msg.From], readPayload(msg.Data))
		case verbQuiet:
		}
	}
	return output
}

// settle needs no priorities: in order of sending, no message comes too early.
func (s *serial) settle(cells []*testCell) {
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		msg := s.queue[0]
		s.running = msg.To
		if err := cells[msg.To].Handle(s, msg); err != nil {
			panic(err)
		}
	}
}

func (s *serial) Send(to vnode.ID, tag int, data []byte) {
	msg := cell.Message{From: s.running, To: to, Tag: tag, Data: data}
	if to == cell.Driver {
		s.output = append(s.output, msg)
	} else {
		s.queue = append(s.queue, msg)
	}
}

func (s *serial) Multicast(to vnode.Set, tag int, data []byte) {
	for id := range to.All() {
		s.Send(id, tag, data)
	}
}
