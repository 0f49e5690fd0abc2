package cellexec

import (
	"slices"

	"github.com/phx-grid/phx/vnode/cell"
)

// letter is a parcel for one target.
type letter struct {
	*parcel
	target
	// arrival orders a node's letters, to break ties of priority.
	arrival uint64
}

// message clips the data, or cells that share it would append over each other.
func (l letter) message() cell.Message {
	return cell.Message{From: l.from, To: l.to, Tag: l.tag, Data: slices.Clip(l.data)}
}

// lane puts the letters from one sender to one receiver back in order.
type lane struct {
	next  uint32   // the number of the letter to be handled next
	queue []letter // from next on, without a gap
	early map[uint32]letter
	slot  // among the waiting lanes of its cell
}

func (ln *lane) add(l letter) {
	for {
		due := ln.next + uint32(len(ln.queue))
		if l.seq != due {
			if ln.early == nil {
				ln.early = map[uint32]letter{}
			}
			ln.early[l.seq] = l
			return
		}
		ln.queue = append(ln.queue, l)
		var ok bool
		if l, ok = ln.early[due+1]; !ok {
			return
		}
		delete(ln.early, due+1)
	}
}

func (ln *lane) pop() letter {
	l := ln.queue[0]
	ln.queue[0] = letter{}
	ln.queue, ln.next = ln.queue[1:], ln.next+1
	return l
}

// Before orders lanes by the arrival of their first letters.
func (ln *lane) Before(other *lane) bool { return ln.queue[0].arrival < other.queue[0].arrival }
