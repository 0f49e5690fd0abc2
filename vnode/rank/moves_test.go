package rank

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// mover runs ranks without a runtime. Its seed picks the order of messages, and when ranks move, yield and take snapshots.
type mover struct {
	context.Context
	rng     *rand.Rand
	ranks   []*process
	audited bool
	// from is the rank whose handler runs, and pending has the messages on their way.
	from    vnode.ID
	pending []posted
	// handling is the handler's message.
	handling posted
}

// posted is a message on its way, and the buffer that it lies in if it is large. A borrowed buffer is
// read only at its delivery, so a rank that changes a body while it is lent gets a wrong result.
type posted struct {
	cell.Message
	owner *buffer.Shared
}

func (m *mover) Share(to vnode.ID, many vnode.Set, tag int, data *buffer.Shared) {
	if many.Empty() {
		many = vnode.Of(to)
	}
	for id := range many.All() {
		data.Hold()
		m.pending = append(m.pending, posted{cell.Message{From: m.from, To: id, Tag: tag, Data: data.Bytes}, data})
	}
}

func (m *mover) Hold() *buffer.Shared {
	m.handling.owner.Hold()
	return m.handling.owner
}

func (m *mover) Flush() bool { return m.rng.IntN(2) == 0 }

func (m *mover) Poll() {}

func (m *mover) Next(cell.Cost) (_ cell.Message, ok bool) {
	i := slices.IndexFunc(m.pending, func(l posted) bool { return l.To == m.from })
	if i < 0 || m.rng.IntN(2) == 0 {
		return cell.Message{}, false
	}
	return m.take(i), true
}

func (m *mover) take(i int) cell.Message {
	m.handling.owner.Release()
	m.handling, m.from = m.pending[i], m.pending[i].To
	m.pending = slices.Delete(m.pending, i, i+1)
	m.handling.owner.Fill()
	return m.handling.Message
}

func (m *mover) Send(to vnode.ID, tag int, data []byte) {
	m.pending = append(m.pending, posted{Message: cell.Message{From: m.from, To: to, Tag: tag, Data: slices.Clone(data)}})
}

func (m *mover) Multicast(to vnode.Set, tag int, data []byte) {
	for lo, hi := range to.Ranges() {
		for id := lo; id < hi; id++ {
			m.Send(id, tag, data)
		}
	}
}

func (m *mover) create(shared *program, id int) *process {
	p := newProcess(shared, id)
	p.audited = m.audited
	return p
}

func (m *mover) move(id int) error {
	old := m.ranks[id]
	data, err := old.AppendBinary(nil)
	if err != nil {
		return err
	}
	m.ranks[id] = m.create(old.program, id)
	old.Close()
	return m.ranks[id].UnmarshalBinary(data)
}

// step delivers the oldest message between two ranks. The receiver may move first, and more than once.
func (m *mover) step(moves bool) error {
	pick := m.pending[m.rng.IntN(len(m.pending))]
	msg := m.take(slices.IndexFunc(m.pending, func(l posted) bool { return l.From == pick.From && l.To == pick.To }))
	for moves && m.rng.IntN(4) == 0 {
		if err := m.move(int(msg.To)); err != nil {
			return err
		}
	}
	p := m.ranks[msg.To]
	if m.rng.IntN(8) == 0 {
		p.busy += time.Hour // a snapshot is due
	}
	return p.Handle(m, msg)
}

// run returns the ranks' results. Seed 0 moves none.
func (m *mover) run(seed uint64, size int, main func(*Comm) int) (results []string, err error) {
	shared := &program{size: size, main: func(c *Comm) ([]byte, error) { return fmt.Append(nil, main(c)), nil }}
	m.rng = rand.New(rand.NewPCG(seed, 0))
	for id := range size {
		m.ranks, m.from = append(m.ranks, m.create(shared, id)), vnode.ID(id)
		m.Send(vnode.ID(id), tagRun, nil)
	}
	for len(m.pending) > 0 && err == nil {
		err = m.step(seed > 0)
	}
	for _, p := range m.ranks {
		if results = append(results, string(p.Result)); err == nil && !p.Done {
			err = fmt.Errorf("it hangs: %s", p.Waiting().Text)
		} else if err == nil && p.inbox.first != nil {
			err = fmt.Errorf("rank %d has left a message of rank %d", p.id, p.inbox.first.From)
		}
		p.Close()
	}
	return results, err
}

// keepsItsResults compares runs with moves, with and without audits, to one that has none.
func keepsItsResults(t *testing.T, seeds uint64, size int, main func(*Comm) int) {
	t.Helper()
	want, err := new(mover).run(0, size, main)
	if err != nil {
		t.Fatal(err)
	}
	for seed := uint64(1); seed <= seeds; seed++ {
		m := &mover{audited: seed%4 == 0}
		if got, err := m.run(seed, size, main); err != nil || !slices.Equal(got, want) {
			t.Fatalf("seed %d gave %v, %v; want %v", seed, got, err, want)
		}
	}
}

// exchange makes the calls that a number picks, which is the same on all ranks. It returns a sum of what they gave.
func exchange(c *Comm, pick uint64, x int) int {
	rng, me, size := rand.New(rand.NewPCG(pick, 1)), c.Rank(), c.Size()
	root, data := rng.IntN(size), slices.Repeat([]int{x}, []int{1, 2, 300}[rng.IntN(3)])
	other := make([]int, len(data))
	switch to, from := (me+root)%size, (me-root+size)%size; rng.IntN(8) {
	case 0:
		Allreduce(c, data, Sum)
	case 1:
		Reduce(c, root, data, Sum)
	case 2:
		Bcast(c, root, data)
	case 3:
		Scan(c, data, Sum)
	case 4:
		data[0] = AllreduceOne(c.Split(me%2, -me), x, Sum)
	case 5:
		Sendrecv(c, to, data, from, other, 0)
	case 6: // the older request gets the older message, whichever completes first
		first, second := Irecv(c, from, Any, data), Irecv(c, from, 1, other)
		Send(c, to, 1, []int{x + 1})
		Send(c, to, 1, []int{x + 2})
		Barrier(c)
		for _, done := second.Test(); !done; _, done = second.Test() {
		}
		WaitAny(first, second)
		first.Wait()
	case 7:
		Send(c, root, 2+int(pick), data)
		for i := 0; i < size && me == root; i++ {
			Recv(c, Probe(c, Any, 2+int(pick)).From, 2+int(pick), data)
			other[0] += data[0]
		}
		data[0] = 0
	}
	return (x + 3*data[0] + 5*other[0] + 1) % 1000003
}

func TestRandomCallsKeepTheirResultsThroughMoves(t *testing.T) {
	for size := 1; size <= 5; size++ {
		keepsItsResults(t, 12, size, func(c *Comm) int {
			s := struct{ round, x int }{x: exchange(c, 0, c.Rank())}
			for ; s.round < 8; s.round++ {
				Safepoint(c, &s)
				inner := struct{ i, x int }{x: s.x}
				for ; inner.i < s.round%5; inner.i++ {
					c.process.turnBegan -= turnTime * time.Duration(inner.i%2) // it yields
					Safepoint(c, &inner)
					inner.x = exchange(c, uint64(100*size+10*s.round+inner.i), inner.x)
				}
				s.x = exchange(c, uint64(100*size+10*s.round+9), inner.x)
			}
			return s.x
		})
	}
}

func TestALentBodyArrivesAsItWasSent(t *testing.T) {
	const part = buffer.MinLoan / 8
	for size := 2; size <= 3; size++ {
		keepsItsResults(t, 4, size, func(c *Comm) int {
			me, data := c.Rank(), make([]int64, size*part)
			fill := func(x int) {
				for i := range data {
					data[i] = int64(x + i/part)
				}
			}
			check := func(call string, want func(part int) int) {
				for i := 0; i < len(data); i += part / 2 {
					if data[i] != int64(want(i/part)) {
						c.process.failf("after %s, element %d is %d, want %d", call, i, data[i], want(i/part))
					}
				}
			}
			var s struct{ i int }
			for next, last := (me+1)%size, (me+size-1)%size; s.i < 2; s.i++ {
				Safepoint(c, &s)
				fill(10 * me)
				Alltoall(c, data, data)
				check("Alltoall", func(from int) int { return 10*from + me })
				fill(me)
				Allreduce(c, data, Sum)
				check("Allreduce", func(part int) int { return size*part + size*(size-1)/2 })
				fill(10 * me)
				Sendrecv(c, next, data, last, data, 0)
				check("Sendrecv", func(part int) int { return 10*last + part })
				fill(20 * me)
				Send(c, next, 0, data)
				fill(-1)
				Recv(c, last, 0, data)
				check("Recv", func(part int) int { return 20*last + part })
				fill(30 * me)
				Scatter(c, 0, data, data[part:2*part])
				fill(int(data[part]))
				check("Scatter", func(part int) int { return me + part })
			}
			return 0
		})
	}
}

func TestAWindowEqualsItsModelThroughMoves(t *testing.T) {
	for size := 1; size <= 4; size++ {
		keepsItsResults(t, 12, size, func(c *Comm) int {
			// Every rank draws the accesses of all, and keeps a model of all the windows.
			var s struct {
				epoch int
				own   []int
				model [][]int
			}
			for r := range size {
				s.model = append(s.model, make([]int, 300+r))
			}
			s.own = slices.Clone(s.model[c.Rank()])
			uncommutative := func(left, right []int) {
				for i := range left {
					left[i] = (3*left[i] + right[i]) % 1009
				}
			}
			w := Expose(c, &s.own, uncommutative)
			for ; s.epoch < 16; s.epoch++ {
				Safepoint(c, &s)
				rng, before, arrivals := rand.New(rand.NewPCG(uint64(s.epoch), 2)), make([][]int, size), 0
				for r := range before {
					before[r] = slices.Clone(s.model[r])
				}
				var got, want [][]int
				byWait := s.epoch%4 == 1 // and so a safepoint lies between these accesses and their fence
				for i := range 3 * size {
					origin, target, kind := i/3, rng.IntN(size), rng.IntN(3)
					count := []int{0, 1, 290}[rng.IntN(3)]
					offset, data := rng.IntN(len(before[target])-count+1), slices.Repeat([]int{rng.IntN(1000)}, count)
					access := w.Put
					switch place := s.model[target][offset:][:count]; {
					case kind == 0 && !byWait:
						if origin == c.Rank() {
							w.Get(target, offset, data)
							got, want = append(got, data), append(want, before[target][offset:][:count])
						}
						continue
					case kind == 1:
						access = w.Accumulate
						uncommutative(place, data)
					default:
						copy(place, data)
					}
					if origin == c.Rank() {
						access(target, offset, data)
					}
					if target == c.Rank() {
						arrivals++
					}
				}
				if byWait {
					w.Wait(arrivals)
					Barrier(c)
				} else {
					w.Fence()
				}
				if !slices.Equal(s.own, s.model[c.Rank()]) || !slices.EqualFunc(got, want, slices.Equal) {
					c.process.failf("epoch %d differs from the model", s.epoch)
				}
			}
			w.Fence()
			return 0
		})
	}
}

func TestTwoLoopsMayShareAState(t *testing.T) {
	keepsItsResults(t, 12, 2, func(c *Comm) int {
		var s struct{ i, x int }
		for ; s.i < 10; s.i++ {
			Safepoint(c, &s)
			s.x = AllreduceOne(c, s.x+1, Max)
		}
		for ; s.i < 30; s.i++ {
			Safepoint(c, &s)
			s.x += 7
			Barrier(c)
		}
		return s.x
	})
}

func TestAnInnerStateMayBeTheFirstFieldOfTheOuter(t *testing.T) {
	keepsItsResults(t, 12, 2, func(c *Comm) int {
		var s struct {
			inner struct{ i, x int }
			round int
		}
		for ; s.round < 6; s.round++ {
			Safepoint(c, &s)
			for s.inner.i = 0; s.inner.i < 6; s.inner.i++ {
				Safepoint(c, &s.inner)
				s.inner.x = AllreduceOne(c, s.inner.x+s.round, Max)
			}
		}
		return s.inner.x
	})
}

func TestAValueIsSentWithoutItsSpareCapacity(t *testing.T) {
	keepsItsResults(t, 12, 2, func(c *Comm) int {
		var s struct{ i, x int }
		var scratch []int
		for ; s.i < 20; s.i++ {
			Safepoint(c, &s)
			scratch = append(scratch[:0], slices.Repeat([]int{s.i}, (20-s.i)*(s.i%2))...)
			SendValue(c, 1-c.Rank(), 0, struct{ list []int }{scratch})
			got, _ := RecvValue[struct{ list []int }](c, 1-c.Rank(), 0)
			for _, x := range got.list {
				s.x += x
			}
		}
		return s.x
	})
}

func TestAnAuditFindsWhatAnOuterStateLacks(t *testing.T) {
	_, err := (&mover{audited: true}).run(1, 2, func(c *Comm) int {
		var s struct{ round int }
		for forgotten := 0; s.round < 10; s.round, forgotten = s.round+1, forgotten+1 {
			Safepoint(c, &s)
			var inner struct{ i int }
			for ; inner.i < 4; inner.i++ {
				Safepoint(c, &inner)
				AllreduceOne(c, forgotten, Sum)
			}
		}
		return 0
	})
	if err == nil || !strings.Contains(err.Error(), "has sent something else") {
		t.Errorf("got %v", err)
	}
}

func TestAClosedRankSendsNothing(t *testing.T) {
	p, l := newProcess(&program{size: 1, main: func(c *Comm) ([]byte, error) {
		defer Barrier(c)
		Sendrecv(c, 0, []int{1}, 0, []int{0}, 0)
		return nil, nil
	}}, 0), &loopback{}
	if err := p.Handle(l, cell.Message{Tag: tagRun}); err != nil {
		t.Fatal(err)
	}
	if p.Close(); len(l.queue) != 1 {
		t.Errorf("it has sent %v, want only the message of its Sendrecv", l.queue)
	}
}

func TestWhatATurnOfALoopHasMadeIsForgotten(t *testing.T) {
	keepsItsResults(t, 4, 2, func(c *Comm) int {
		var s struct{ i, x int }
		outer := c.Split(0, 0)
		for ; s.i < 100; s.i++ {
			c.process.busy += time.Hour * time.Duration(s.i%2) // a snapshot is due
			Safepoint(c, &s)
			x := []int{s.x + 1}
			Bcast(outer, s.i%2, x)
			Bcast(c.Split(0, 0), 0, x)
			Expose(c, &x, nil).Fence()
			s.x = x[0]
		}
		// An audit does not go by the time, so its last snapshot may be old.
		if p := c.process; !p.audited && (len(p.oneWay) > 10 || len(p.windows) > 10) {
			p.failf("it keeps counts for %d communicators and %d windows", len(p.oneWay), len(p.windows))
		}
		return s.x
	})
}
