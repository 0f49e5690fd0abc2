package control

import (
	"fmt"
	"strings"

	"github.com/phx-grid/phx/discovery"
)

// minIDPrefix keeps a mistyped name from matching an ID by chance.
const minIDPrefix = 8

func beginsID(word, id string) bool { return len(word) >= minIDPrefix && strings.HasPrefix(id, word) }

// AnswersTo reports whether a user's word may mean the member with an ID and a name.
// A name also matches a member's children, which have the same one.
func AnswersTo(id, name, word string) bool {
	return name == word || beginsID(word, id)
}

func noSuchMember(name string) error {
	return fmt.Errorf("no member is named %q: `phx status` lists the members", name)
}

// Find returns the one member that has the name, or else whose ID starts with it.
func Find(members []discovery.Member, name string) (discovery.Member, error) {
	var named, prefixed []discovery.Member
	for _, m := range members {
		if m.Name == name && m.Role != discovery.Child { // a child goes by its parent's name
			named = append(named, m)
		} else if beginsID(name, m.ID.String()) {
			prefixed = append(prefixed, m)
		}
	}
	if len(named) == 0 {
		named = prefixed
	}
	switch len(named) {
	case 0:
		return discovery.Member{}, noSuchMember(name)
	case 1:
		return named[0], nil
	}
	var ids []string
	for _, m := range named {
		ids = append(ids, m.ID.Short())
	}
	return discovery.Member{}, fmt.Errorf("%d members are named %q: give one's ID instead (%s)",
		len(named), name, strings.Join(ids, ", "))
}
