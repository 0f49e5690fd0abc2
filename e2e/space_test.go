//go:build unix

package e2e

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

func TestStreamsFollowAnIDThatMoves(t *testing.T)     { runScript(t, "moves") }
func TestReleaseHandsOnUnreadMessages(t *testing.T)   { runScript(t, "release") }
func TestFullTagBlocksNoOther(t *testing.T)           { runScript(t, "full tag") }
func TestStreamKeepsOrderWhileCellsMove(t *testing.T) { runScript(t, "cells") }

var scripts = map[string]func(*program){
	"moves":    (*program).moves,
	"release":  (*program).release,
	"full tag": (*program).fullTag,
	"cells":    (*program).cells,
	"funnel":   (*program).funnel,
	"stop":     (*program).stop,
}

const (
	tagStream = iota
	tagState
	tagCue // tells a process that its turn has come
	tagOther
)

// target is the ID that the streams go to.
const target vnode.ID = 7

func (p *program) cue(rank int) { check(p.space.Send(p.ctx, p.peers[rank], tagCue, nil)) }
func (p *program) awaitCue()    { must(p.space.Recv(p.ctx, tagCue)) }

func (p *program) sendNumbers(from, to uint64) {
	for n := from; n < to; n++ {
		check(p.space.Send(p.ctx, target, tagStream, encodeNumbers(n)))
	}
}

// receiveNumbers reads count messages. next has each rank's next number.
func (p *program) receiveNumbers(next []uint64, count int) {
	for range count {
		m := must(p.space.Recv(p.ctx, tagStream))
		rank, n := slices.Index(p.peers, m.From), decodeNumbers(m.Data)[0]
		demand(m.To == target && n == next[rank], "got number %d from rank %d for ID %d, with the streams at %v", n, rank, m.To, next)
		next[rank]++
	}
}

func (p *program) receivesNoMore() {
	m, ok, err := p.space.TryRecv(vnode.Match{Tags: []int{tagStream}})
	demand(!ok && err == nil, "after the end of the streams: %+v, error %v", m, err)
}

// moves passes the target round all four processes, by a transfer and by a
// release in turn, while three of them send to it. Each holder reads a little.
func (p *program) moves() {
	const moves, senders, readsPerStay = 1000, 3, 12
	const each = (moves + 1) * readsPerStay / senders

	// A sender has a batch to send for each of its process's turns. It starts a
	// few ahead, so that there is always mail both unread and on its way.
	const batch, ahead = ranks * readsPerStay / senders, 4
	batches := make(chan struct{}, moves)
	var sender sync.WaitGroup
	defer sender.Wait()
	if p.rank < senders {
		sender.Go(func() {
			for n := uint64(0); n < each; n += batch {
				if n >= ahead*batch {
					<-batches
				}
				p.sendNumbers(n, min(n+batch, each))
			}
		})
	}

	ids, taker := vnode.Of(target), p.peers[(p.rank+1)%ranks]
	if p.rank == 0 {
		check(p.space.Send(p.ctx, p.space.Self(), tagState, encodeNumbers(0, 0, 0)))
	}
	for stay := p.rank; stay <= moves; stay += ranks {
		state := must(p.space.Recv(p.ctx, tagState))
		if state.Moved.Empty() {
			check(p.space.Assume(p.ctx, ids))
		}
		next := decodeNumbers(state.Data)
		p.receiveNumbers(next, readsPerStay)
		batches <- struct{}{}
		switch {
		case stay == moves:
			demand(slices.Equal(next, []uint64{each, each, each}), "the streams ended at %v", next)
			p.receivesNoMore()
		case stay%3 == 0: // which gives each process both ways
			check(p.space.Release(p.ctx, ids))
			check(p.space.Send(p.ctx, taker, tagState, encodeNumbers(next...)))
		default:
			check(p.space.Transfer(p.ctx, ids, taker, tagState, encodeNumbers(next...)))
		}
	}
}

// release has a holder let go with 10,000 messages unread, while the sender goes on.
func (p *program) release() {
	const sender, second, first = 0, 2, 3
	const read, unread, later = 100, 10_000, 2000
	switch p.rank {
	case sender:
		p.awaitCue()
		p.sendNumbers(0, read+unread)
		check(p.space.Flush(p.ctx))
		p.cue(first)
		p.awaitCue()
		p.sendNumbers(read+unread, read+unread+later)
	case first:
		check(p.space.Assume(p.ctx, vnode.Of(target)))
		p.cue(sender)
		p.awaitCue()
		p.receiveNumbers([]uint64{0}, read)
		check(p.space.Release(p.ctx, vnode.Of(target)))
		p.cue(sender)
		p.cue(second)
		p.receivesNoMore()
	case second:
		p.awaitCue()
		check(p.space.Assume(p.ctx, vnode.Of(target)))
		p.receiveNumbers([]uint64{read}, unread+later)
		p.receivesNoMore()
	}
}

// fullTag sends under one tag until that blocks, and then more than that under
// another, before the receiver reads any of the first.
func (p *program) fullTag() {
	const sender, receiver = 0, 3
	const size, fill, others = 1 << 20, 8, 20
	send := func(ctx context.Context, tag int, n uint64) error {
		return p.space.Send(ctx, target, tag, append(encodeNumbers(n), make([]byte, size)...))
	}
	switch p.rank {
	case sender:
		p.awaitCue()
		for n := range uint64(fill) {
			check(send(p.ctx, tagStream, n))
		}
		briefly, cancel := context.WithTimeout(p.ctx, 50*time.Millisecond)
		defer cancel()
		err := send(briefly, tagStream, fill)
		demand(errors.Is(err, context.DeadlineExceeded), "a send under a full tag returned %v", err)

		var blocked sync.WaitGroup
		defer blocked.Wait()
		blocked.Go(func() { check(send(p.ctx, tagStream, fill)) })
		for n := range uint64(others) {
			check(send(p.ctx, tagOther, n))
		}
	case receiver:
		check(p.space.Assume(p.ctx, vnode.Of(target)))
		p.cue(sender)
		for n := range uint64(others) {
			got := decodeNumbers(must(p.space.Recv(p.ctx, tagOther)).Data)[0]
			demand(got == n, "got number %d under the other tag, want %d", got, n)
		}
		p.receiveNumbers([]uint64{0}, fill+1)
		p.receivesNoMore()
	}
}
