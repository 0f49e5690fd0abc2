package cellexec

// This file decides where the shares of a checkpoint are kept.

import (
	"cmp"
	"slices"
)

// spread deals copies of shares out among the nodes that stay.
type spread struct {
	nodes []*node
	room  map[*node]int64
	given map[*node]int
}

func (d *Driver) newSpread() spread {
	s := spread{d.where((*node).staying), map[*node]int64{}, map[*node]int{}}
	for _, n := range d.where((*node).present) {
		s.room[n] = n.Spare
	}
	return s
}

// pick returns a node for one more copy, or nil. It prefers one whose zone has
// none, since a zone is what may fail as a whole, and then one that has few.
func (s spread) pick(bytes int64, holders []*node) (best *node) {
	shared := func(n *node) int {
		if slices.ContainsFunc(holders, func(h *node) bool { return h.staying() && h.Zone == n.Zone }) {
			return 1
		}
		return 0
	}
	// Starting behind the first holder makes a ring, so the last is not left
	// with only itself to choose.
	after := slices.Index(s.nodes, holders[0]) + 1
	for _, n := range slices.Concat(s.nodes[after:], s.nodes[:after]) {
		if s.room[n] < bytes || slices.Contains(holders, n) {
			continue
		}
		if best == nil || cmp.Or(shared(n)-shared(best), s.given[n]-s.given[best]) < 0 {
			best = n
		}
	}
	if best != nil {
		s.room[best] -= bytes
		s.given[best]++
	}
	return best
}

// maxJournal is the input after which a checkpoint goes to disk, unless the cells
// are larger. Only such a checkpoint lets the driver forget input.
const maxJournal = 1 << 30

// destination is where a checkpoint goes.
type destination struct {
	savers []*node
	// With memory, each saver keeps its share, and so does its buddy if it has one.
	memory, disk bool
	buddies      map[*node]*node
	// volume is the most bytes that pass through one node.
	volume int64
}

func (d *Driver) chooseDestination(parks bool) destination {
	to := destination{savers: d.where((*node).hasCells), buddies: map[*node]*node{}}
	to.memory = !parks && (!d.cramped || !d.diskWorks())
	bytes, total := d.bytesByNode(len(d.nodes))
	s := d.newSpread()
	for _, n := range to.savers {
		s.room[n] -= bytes[n.index]
		to.memory = to.memory && s.room[n] >= 0
	}
	safe := to.memory
	if to.memory {
		for _, n := range to.savers {
			to.buddies[n] = s.pick(bytes[n.index], []*node{n})
			safe = safe && (to.buddies[n] != nil || d.safeWith([]*node{n}))
		}
	}
	long := int64(d.input.journal.End()-d.base.fed.at) > max(maxJournal, 2*total)
	to.disk = (!safe || long || d.cfg.Durable) && d.diskWorks()
	if to.volume = slices.Max(bytes); to.disk {
		to.volume = total
	}
	return to
}

// safeWith reports whether a share with these holders survives any one crash
// that the job can survive at all.
func (d *Driver) safeWith(holders []*node) bool {
	staying := slices.DeleteFunc(slices.Clone(holders), func(n *node) bool { return !n.staying() })
	return len(staying) > 1 || len(staying) == 1 && staying[0].id == d.cfg.Node
}

// needsSharesOf reports whether a leaver has a share that is not safe without it.
func (d *Driver) needsSharesOf(n *node) bool {
	if d.latest.file != nil {
		return false
	}
	return slices.ContainsFunc(d.latest.parts, func(p part) bool { return n.holds(p.id) && !d.safeWith(d.holders(p.id)) }) &&
		(d.whole(d.latest) || d.anyNode((*node).pending))
}

// mend begins to replace the copies that have gone, or are about to leave.
func (d *Driver) mend() bool {
	g, s := d.gen, d.latest
	if !g.unchecked || s == d.base {
		return false
	}
	if !d.whole(s) {
		d.latest, d.urgent = d.base, true
		d.settle()
		return true
	}
	orders, spread := map[*node]order{}, d.newSpread()
	copies := map[*node][]shareID{}
	for _, p := range s.parts {
		holders := d.holders(p.id)
		giver := holders[max(slices.IndexFunc(holders, (*node).staying), 0)] // a leaver's time is short
		bytes := giver.shares[slices.IndexFunc(giver.shares, func(h holding) bool { return h.shareID == p.id })].Bytes
		for !d.safeWith(holders) {
			taker := spread.pick(bytes, holders)
			if taker == nil || d.cramped {
				return d.saveToDisk()
			}
			orders[giver] = order{Kind: orderCopy, Gifts: append(orders[giver].Gifts, gift{To: taker.self, Share: p.id})}
			holders, copies[taker] = append(holders, taker), append(copies[taker], p.id)
		}
	}
	if g.unchecked = false; len(orders) == 0 {
		return false
	}
	for n := range orders {
		n.involved = true
	}
	for n := range copies {
		n.involved = true
	}
	g.undoWith(func() {
		d.cramped = g.short
		d.settle()
	})
	d.command(orders, func() {
		g.await(func() bool {
			return !d.anyNode(func(n *node) bool {
				return slices.ContainsFunc(copies[n], func(id shareID) bool { return !n.holds(id) })
			})
		}, d.settle)
	})
	return true
}

// saveToDisk begins to write the latest checkpoint out of the workers' memory.
func (d *Driver) saveToDisk() bool {
	g, s := d.gen, d.latest
	if !d.diskWorks() {
		return d.rest()
	}
	orders := map[*node]order{}
	for i, p := range s.parts {
		holders := d.holders(p.id)
		giver := holders[i%len(holders)]
		if !giver.staying() {
			giver = holders[(i+1)%len(holders)]
		}
		orders[giver] = order{Kind: orderCopy, Vital: !g.running, Gifts: append(orders[giver].Gifts, gift{To: g.proc.Self(), Share: p.id})}
		giver.involved = true
	}
	g.undoWith(d.settle)
	no := d.command(orders, func() {
		g.await(d.archived, func() {
			d.adopt(s)
			d.settle()
		})
	})
	d.beginArchive(s, no, len(s.parts))
	return true
}
