package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// batchBytes is about how much state goes in one transfer. Small cells share
// its round trips, and large ones are never all in memory twice.
const batchBytes = 8 << 20

// give moves cells to other workers, a batch at a time, while the rest run on.
// Cells that a taker refuses, because it has begun to leave, stay here.
func (w *worker) give(ctx context.Context, gifts []gift) error {
	var buf []byte
	for _, g := range gifts {
		var letters []letter
		moved := 0
		for moved < len(g.Cells) {
			batch, err := w.freezeBatch(ctx, g.Cells[moved:])
			if err != nil {
				return err
			}
			if buf, err = w.encode(buf[:0], batch); err != nil {
				return err
			}
			err = w.space.Transfer(ctx, vnode.Of(g.Cells[moved:moved+len(batch)]...), g.To, tagState, buf)
			if errors.Is(err, vnode.ErrGone) || errors.Is(err, vnode.ErrLost) {
				// After ErrLost the driver ends the job, and names the taker.
				if err := w.thawAll(batch); err != nil {
					return err
				}
				break
			}
			if err != nil {
				return fmt.Errorf("move cell %d: %w", batch[0].id, err)
			}
			left, err := w.evict(batch)
			if err != nil {
				return err
			}
			letters = append(letters, left...)
			moved += len(batch)
		}
		w.mu.Lock()
		w.forward(letters)
		w.gave = append(w.gave, gift{To: g.To, Cells: g.Cells[:moved]})
		w.mu.Unlock()
	}
	return nil
}

// freezeBatch stops the first few of the cells, and waits for their handlers.
func (w *worker) freezeBatch(ctx context.Context, ids []vnode.ID) (batch []*resident, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var bytes int64
	for _, id := range ids {
		// A cell from the driver's last round may still be being decoded.
		if err := w.changed.Until(ctx, &w.mu, func() bool { return w.residents[id] != nil }); err != nil {
			return nil, err
		}
		r := w.residents[id]
		// A cell that tells no size is taken to have a modest one.
		if bytes += max(r.cost.Bytes, batchBytes/256); bytes > batchBytes && len(batch) > 0 {
			break
		}
		w.freeze(r)
		batch = append(batch, r)
	}
	return batch, w.changed.Until(ctx, &w.mu, func() bool {
		return !slices.ContainsFunc(batch, func(r *resident) bool { return r.running })
	})
}

func (w *worker) encode(b wire.Writer, batch []*resident) (_ []byte, err error) {
	b.Count(len(batch))
	for _, r := range batch {
		w.mu.Lock() // letters still arrive, and open lanes
		r.writeCounters(&b)
		w.mu.Unlock()
		if b, err = r.appendCell(b); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (w *worker) thawAll(batch []*resident) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range batch {
		w.thaw(r)
	}
	w.runnable.Raise()
	w.notePoll()
	return w.check()
}

// evict ends the cells that have moved, and returns the letters that they left.
func (w *worker) evict(batch []*resident) (letters []letter, err error) {
	w.mu.Lock()
	for _, r := range batch {
		letters = append(letters, w.remove(r)...)
		delete(w.costly, r)
	}
	w.notePoll()
	w.mu.Unlock()
	for _, r := range batch {
		err = errors.Join(err, r.close())
	}
	return letters, err
}

// forward sends letters after their cells. Those that share a parcel travel as
// one multicast, and so share it at the taker too.
func (w *worker) forward(letters []letter) {
	slices.SortFunc(letters, func(a, b letter) int { return cmp.Compare(a.arrival, b.arrival) })
	var envelopes []envelope
	index := map[*parcel]int{}
	for _, l := range letters {
		i, ok := index[l.parcel]
		if !ok {
			i, index[l.parcel] = len(envelopes), len(envelopes)
			envelopes = append(envelopes, envelope{parcel: l.parcel})
		}
		envelopes[i].targets = append(envelopes[i].targets, l.target)
	}
	for _, e := range envelopes {
		slices.SortFunc(e.targets, func(a, b target) int { return cmp.Compare(a.to, b.to) })
		w.route(e)
	}
}

// settleIn decodes the cells of a transfer. Their messages come only after it.
func (w *worker) settleIn(msg vnode.Message) error {
	in := wire.NewReader(msg.Data)
	for range in.Count() {
		r, err := readResident(w.layout, in)
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.add(r)
		w.costly[r] = true
		w.mu.Unlock()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.BytesIn += int64(len(msg.Data))
	w.changed.Raise()
	return cmp.Or(in.Done(), w.check())
}
