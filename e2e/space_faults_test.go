//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

func TestEightFastSendersBlockOnASlowReceiver(t *testing.T) {
	t.Parallel()
	nodes := startPrograms(t, "funnel", 9, false)
	beginScript(nodes)
	awaitLine(t, "done", nodes)
	for _, n := range nodes {
		t.Logf("%s: %s", n.Name, strings.Split(n.stdout.String(), "\n")[1])
	}
	terminate(nodes...)
}

// funnel has all the others send to rank 0 as fast as they can. After each send
// they tell it so under another tag, from which it knows what is admitted and unread.
func (p *program) funnel() {
	const size, each = 256 << 10, 128
	// A message counts 256 bytes more, and is admitted while 8 MiB are not reached.
	const window = (8<<20-1)/(size+256) + 1
	if p.rank > 0 {
		p.awaitCue()
		data := make([]byte, size)
		for n := range uint64(each) {
			copy(data, encodeNumbers(n))
			if n == window {
				briefly, cancel := context.WithTimeout(p.ctx, 50*time.Millisecond)
				err := p.space.Send(briefly, target, tagStream, data)
				cancel()
				demand(errors.Is(err, context.DeadlineExceeded), "a send beyond the credit returned %v", err)
				printFootprint(window * size)
				p.cue(0)
			}
			check(p.space.Send(p.ctx, target, tagStream, data))
			check(p.space.Send(p.ctx, p.peers[0], tagOther, nil))
		}
		return
	}

	check(p.space.Assume(p.ctx, vnode.Of(target)))
	senders := len(p.peers) - 1
	for rank := range senders {
		p.cue(rank + 1)
	}
	for range senders {
		p.awaitCue() // it is blocked
	}
	admitted, read := make([]uint64, len(p.peers)), make([]uint64, len(p.peers))
	var peak uint64
	pace := time.Tick(time.Millisecond)
	for n := range senders * each {
		for {
			m, ok, err := p.space.TryRecv(vnode.Match{Tags: []int{tagOther}})
			if check(err); !ok {
				break
			}
			admitted[slices.Index(p.peers, m.From)]++
		}
		var unread uint64
		for rank := range p.peers {
			demand(admitted[rank] <= read[rank]+window, "rank %d had %d messages admitted, with %d read", rank, admitted[rank], read[rank])
			unread += admitted[rank] - min(admitted[rank], read[rank])
		}
		if peak = max(peak, unread); n == senders*each*3/4 {
			printFootprint(peak * size)
		}
		<-pace
		p.receiveNumbers(read, 1)
	}
	demand(peak == uint64(senders*window), "at most %d messages were unread", peak)
	p.receivesNoMore()
}

func printFootprint(unread uint64) {
	var mem runtime.MemStats
	var usage syscall.Rusage
	runtime.GC()
	runtime.ReadMemStats(&mem)
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	if runtime.GOOS == "darwin" { // which counts bytes, and not KiB
		usage.Maxrss >>= 10
	}
	fmt.Printf("at most %d MiB unread; live heap %d MiB, peak RSS %d MiB\n", unread>>20, mem.HeapAlloc>>20, usage.Maxrss>>10)
}

func TestStoppedProcessIsEvictedBeforeItActs(t *testing.T) {
	t.Parallel()
	nodes := startPrograms(t, "stop", ranks, false)
	beginScript(nodes)
	awaitLine(t, "watching", nodes)
	nodes[0].signal(syscall.SIGSTOP)
	awaitLine(t, "a has failed", nodes[1:])
	nodes[0].signal(syscall.SIGCONT)
	awaitLine(t, "done", nodes)
	terminate(nodes...)
}

// stop is for a test that stops rank 0, the leader, until the others have gone
// on without it. Rank 1 takes over its ID, and hears from its next process.
func (p *program) stop() {
	if p.rank == 0 {
		check(p.space.Assume(p.ctx, vnode.Of(target)))
		for rank := 1; rank < ranks; rank++ {
			p.cue(rank)
		}
	} else {
		p.awaitCue()
	}
	for e, err := range p.space.Watch(p.ctx) {
		switch {
		case e.Kind == vnode.Snapshot && err == nil:
			fmt.Println("watching")
		case p.rank == 0:
			demand(errors.Is(err, vnode.ErrEvicted), "the stopped process saw %+v, error %v", e, err)
			p.space = must(p.node.Space("test"))
			demand(len(p.space.Processes()) == ranks, "opened again, the space has %+v", p.space.Processes())
			check(p.space.Send(p.ctx, target, tagCue, nil))
		case e.Kind == vnode.Failed:
			demand(e.Process.Name == "a" && e.IDs.Equal(vnode.Of(target)), "saw %+v", e)
			fmt.Println("a has failed")
		default:
			demand(e.Kind == vnode.Joined, "saw %+v, error %v", e, err)
			if p.rank == 1 {
				check(p.space.Assume(p.ctx, vnode.Of(target)))
				p.awaitCue()
			}
			return
		}
	}
}
