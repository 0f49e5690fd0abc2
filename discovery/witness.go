package discovery

import (
	"slices"

	"github.com/phx-grid/phx/routing/lifeline"
	"github.com/phx-grid/phx/routing/peer"
)

// maxWatched bounds the lifelines that a node holds open. It is also how many witnesses
// a member has on a crowded machine, and one of them must outlive it.
const maxWatched = 16

// Watched returns the members whose deaths the node self is to witness: those on its
// machine whose IDs follow its own, in a ring. So all have equally many witnesses.
func (d *Detector) Watched(self Metadata) []peer.ID {
	machine := self.Lifeline.Machine
	ids := d.where(func(rec *record) bool { return rec.present && machine != 0 && rec.meta.Lifeline.Machine == machine })
	slices.SortFunc(ids, peer.ID.Compare)
	next, _ := slices.BinarySearchFunc(ids, self.Contact.ID, peer.ID.Compare)
	return slices.Concat(ids[next:], ids[:next])[:min(len(ids), maxWatched)]
}

// updateWitnesses opens and closes lifelines after a change of the members. The caller holds refreshing.
func (m *Membership) updateWitnesses() {
	watched := map[peer.ID]lifeline.Address{}
	m.mu.Lock()
	for _, id := range m.detector.Watched(m.self) {
		watched[id] = m.detector.records[id].meta.Lifeline
	}
	m.mu.Unlock()

	for id, w := range m.witnesses {
		if _, ok := watched[id]; ok {
			delete(watched, id)
		} else {
			w.Close()
			delete(m.witnesses, id)
		}
	}
	for id, at := range watched {
		w, err := lifeline.Watch(id, at)
		if err != nil {
			m.log.Debug("cannot witness a member's death", "id", id.Short(), "why", err)
			continue
		}
		m.witnesses[id] = w
		m.witnessing.Go(func() {
			if w.AwaitDeath() {
				m.net.AnnounceDeath(id)
			}
		})
	}
}
