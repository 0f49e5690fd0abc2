package collective

import (
	"fmt"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Waiting implements [cell.Waiter] for the member's oldest call with the lowest tag. A member that has
// passed its part on waits for nothing here, so those that others wait for have not made the call.
func (m *member) Waiting() cell.Wait {
	var first *series
	for _, s := range m.open {
		if !s.calls.empty() && (first == nil || s.key.Tag < first.key.Tag) {
			first = s
		}
	}
	if first == nil {
		return m.Cell.Waiting()
	}
	c := first.calls.first()
	return cell.Wait{Text: fmt.Sprintf("cell %d in %v with tag %d", m.id, c.Kind, first.key.Tag), For: first.awaited(c)}
}

// awaited returns the members whose packets a call lacks.
func (s *series) awaited(c *call) (ids []vnode.ID) {
	if c.Kind == allToAll {
		if bit := 1 << (c.Step / 2); bit < s.size {
			return []vnode.ID{nth(s.group, s.behind(bit))}
		}
		return nil
	}
	at := s.binomial
	if c.OnGrid {
		at = s.grid
	}
	for _, child := range at.children[min(c.Step, len(at.children)):] {
		if in := s.inboxes[source{child, up}.key()]; in == nil || in.empty() {
			ids = append(ids, child)
		}
	}
	return ids
}
