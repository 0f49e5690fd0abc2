package cellexec

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// play has a job start, take checkpoints, gain a node, and lose one each way. It
// returns the count of outputs, which is benchOutputs if all went well.
func (b *bench) play() (outputs int) {
	input := func() {
		_, _ = b.driver.Send(vnode.Range(0, 4), 0, []byte("input"), nil) // the count tells
		b.run(3)
	}
	b.addWorker(1)
	b.addWorker(2)
	b.run(1)
	input()
	b.addWorker(3)
	b.run(1)
	b.workers[peer.ID{1}].Leave(time.Minute)
	b.run(2)
	delete(b.workers, peer.ID{2})
	b.driver.Lost(peer.ID{2})
	b.run(2)
	input()
	for _, ok := b.driver.Recv(); ok; _, ok = b.driver.Recv() {
		outputs++
	}
	b.driver.Close()
	return outputs
}

const benchOutputs = 2 * (4 + 3*4)

// FuzzFrames changes one frame of a job that goes through every kind. The job may
// fail or hang, but no machine may panic or spin.
func FuzzFrames(f *testing.F) {
	b, err := newBench(nil)
	must(f, err)
	var frames []benchFrame
	b.tamper = func(frame *benchFrame) { frames = append(frames, *frame) }
	if got, r := b.play(), b.driver.Report(); got != benchOutputs || r.Recoveries != 1 || r.Moves == 0 || r.Checkpoints == 0 {
		f.Fatalf("the job gave %d outputs and the report %+v (%v)", got, r, b.driver.Err())
	}
	for i, frame := range frames {
		if frame.body != nil || i%8 == 0 {
			f.Add(uint16(i), frame.head, frame.body)
		}
	}
	f.Fuzz(func(t *testing.T, which uint16, head, body []byte) {
		b, err := newBench(nil)
		must(t, err)
		b.tamper = func(frame *benchFrame) {
			if which--; which == 1<<16-1 {
				frame.head, frame.body = head, body
			}
		}
		b.play()
	})
}

type benchRecord struct {
	kind       checkpoint.Kind
	head, body []byte
}

// FuzzCheckpoint changes one record of a file, under a right checksum.
func FuzzCheckpoint(f *testing.F) {
	b, err := newBench(nil)
	must(f, err)
	b.play()
	var records []benchRecord
	for kind := recordCell; kind <= recordManifest; kind++ {
		before := len(records)
		must(f, checkpoint.Each(b.disk.Latest, kind, func(head, body []byte) error {
			f.Add(uint8(len(records)), head, body)
			records = append(records, benchRecord{kind, head, body})
			return nil
		}))
		if len(records) == before {
			f.Fatalf("the checkpoint has no record of kind %d", kind)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, head, body []byte) {
		changed := slices.Clone(records)
		r := &changed[int(which)%len(changed)]
		same := bytes.Equal(r.head, head) && bytes.Equal(r.body, body)
		r.head, r.body = head, body

		var disk checkpoint.Memory
		draft, err := disk.Create()
		must(t, err)
		w := checkpoint.NewWriter(draft)
		for _, r := range changed {
			must(t, w.Write(r.kind, r.head, r.body))
		}
		must(t, w.Finish())
		file, err := draft.Commit()
		must(t, err)
		outputs := 0
		b, err := newBench(file)
		if err == nil {
			outputs = b.play()
		}
		if same && outputs != benchOutputs {
			t.Errorf("the resumed job gave %d outputs (%v)", outputs, err)
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	l, err := newLayout(relayApp, nil)
	must(f, err)
	f.Add((&envelope{payload{from: cell.Driver, tag: -1, data: []byte("data")}, []target{{1, 9}, {3, 0}}}).record())
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := readEnvelope(l, data); err == nil && !bytes.Equal(e.record(), data) {
			t.Error("the envelope is another when encoded again")
		}
	})
}

func FuzzInputHead(f *testing.F) {
	for _, h := range sampleInputHeads() {
		f.Add([]byte(h.encode()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := readInputHead(data); err == nil {
			if again, err := readInputHead(h.encode()); err != nil || !reflect.DeepEqual(again, h) {
				t.Errorf("%+v is %+v when encoded again (%v)", h, again, err)
			}
		}
	})
}

func FuzzLabel(f *testing.F) {
	for _, e := range sampleEnvelopes {
		f.Add([]byte(e.appendLabel(nil)), uint64(e.targets[0].to))
	}
	f.Fuzz(func(t *testing.T, label []byte, to uint64) {
		var e, again envelope
		want, _, err := e.readLabel(label, vnode.ID(to))
		if err != nil {
			return
		}
		if len(e.targets) == 0 {
			e.targets = []target{want}
		}
		got, _, err := again.readLabel(e.appendLabel(nil), vnode.ID(to))
		if err != nil || got != want || got.to != vnode.ID(to) || !reflect.DeepEqual(again.payload, e.payload) {
			t.Errorf("%+v for %v is %+v for %v when encoded again (%v)", e.payload, want, again.payload, got, err)
		}
	})
}

func FuzzNotice(f *testing.F) {
	f.Add([]byte(notice{1, cell.MaxCells - 1, 1 << 40, chain{cyclic, 2}}.encode()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n := readNotice(wire.NewReader(data)); readNotice(wire.NewReader(n.encode())) != n {
			t.Errorf("%+v is another when encoded again", n)
		}
	})
}

func FuzzRecord(f *testing.F) {
	l, err := newLayout(relayApp, nil)
	must(f, err)
	r := newLocalCell(2)
	r.cell, r.sent.at(cell.Driver).next, r.queues.at(1).next = &counter{7}, 5, 3
	record, err := r.appendState(r.recordHead())
	must(f, err)
	f.Add(record)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, state, err := readCell(l, wire.NewReader(data))
		if err != nil || r.decode(l, state) != nil {
			return
		}
		record, err := r.appendState(r.recordHead())
		must(t, err)
		again, stateAgain, err := readCell(l, wire.NewReader(record))
		must(t, err)
		if !bytes.Equal(again.recordHead(), r.recordHead()) || !bytes.Equal(stateAgain, state) {
			t.Error("the record is another when encoded again")
		}
	})
}
