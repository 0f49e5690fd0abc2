package inspect

import (
	"cmp"
	"slices"
)

// maxTags bounds the tags that a [Tally] tells apart. A program may use a new one
// for each message.
const maxTags = 16

// Tally sums messages up by tag. The zero Tally is empty.
type Tally struct{ mail []Mail }

// Add counts m, which may stand for several messages.
func (t *Tally) Add(m Mail) {
	i := slices.IndexFunc(t.mail, func(known Mail) bool { return known.Tag == m.Tag })
	switch {
	case i >= 0:
	case len(t.mail) > maxTags:
		i = maxTags
	default:
		if len(t.mail) == maxTags {
			m.Tag = OtherTags
		}
		t.mail = append(t.mail, m)
		return
	}
	t.mail[i].Count += m.Count
	t.mail[i].Bytes += m.Bytes
}

// Mail returns the sums, those of the most messages first.
func (t *Tally) Mail() []Mail {
	return slices.SortedFunc(slices.Values(t.mail), func(a, b Mail) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Tag, b.Tag))
	})
}
