package delivery

import (
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// duo is two processes in the middle of their work, whose frames wait in a queue.
type duo struct {
	procs [2]*Process
	queue []queued
	// seen is the heads of all frames so far, by sender.
	seen [2][][]byte
}

type queued struct {
	from       int
	head, body []byte
}

func newDuo(t testing.TB) *duo {
	d := &duo{}
	sender := func(from int) Dialer {
		return dialer(func(to ownership.Endpoint, head, body []byte) {
			if to == (ownership.Endpoint{Port: uint64(1 - from)}) {
				d.queue = append(d.queue, queued{from, head, body})
			}
		})
	}
	a := Found(ownership.Member{}, DefaultLimits, sender(0))
	a.Admit(ownership.Member{Endpoint: ownership.Endpoint{Port: 1}})
	b, err := Join(a.News().Admitted[0].Snapshot, DefaultLimits, sender(1))
	if err != nil {
		t.Fatal(err)
	}
	d.procs = [2]*Process{a, b}
	a.Assume(interval.Range(0, 4))
	b.Assume(interval.Range(4, 8))
	d.run(t)
	for i, p := range d.procs {
		p.Send(p.Self(), interval.Range(0, 10), 0, nil, []byte("mail"))
		sendOne(p, d.procs[1-i].Self(), 0, []byte("in the head"))
		id := uint64(4 * i)
		if _, err := p.Transfer(interval.Range(id, id+1), d.procs[1-i].Self(), 1, nil); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func (d *duo) run(t testing.TB) {
	for steps := 0; len(d.queue) > 0; steps++ {
		if steps > 10_000 {
			t.Fatal("the frames never stop")
		}
		f := d.queue[0]
		d.queue, d.seen[f.from] = d.queue[1:], append(d.seen[f.from], f.head)
		_ = d.procs[1-f.from].Receive(&ownership.Endpoint{Port: uint64(f.from)}, f.head, f.body) // the fuzzer may have led it astray
	}
}

// finish has both read a little and leave.
func (d *duo) finish(t testing.TB) {
	for _, p := range d.procs {
		d.run(t)
		for range 3 {
			p.Recv(Match{})
		}
		p.SendReceipts()
		p.Close()
	}
	d.run(t)
}

// FuzzReceive slips two frames in among real ones. Whatever they do to a process,
// it must not panic, loop, or wait for members that it has lost.
func FuzzReceive(f *testing.F) {
	d := newDuo(f)
	d.finish(f)
	for from, heads := range d.seen {
		for i := 1; i < len(heads); i++ {
			f.Add(from == 1, heads[i-1], heads[i])
		}
	}
	f.Fuzz(func(t *testing.T, fromSecond bool, first, second []byte) {
		d, from := newDuo(t), 0
		if fromSecond {
			from = 1
		}
		d.queue = append(d.queue, queued{from, first, nil}, queued{from, second, nil})
		d.finish(t)
		for _, p := range d.procs {
			if p.Lost(func(ownership.Endpoint) bool { return true }); p.NeedsMailHolder() {
				p.GiveUpMail()
			}
			if ended, _ := p.Ended(); !ended && len(p.Table().Members()) > 1 {
				t.Fatalf("the process waits for %s, among %+v", p.Waiting(), p.Table().Members())
			}
		}
	})
}
