package discovery

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Role is what kind of process a member is.
type Role uint8

// The roles.
const (
	Library Role = iota // a program that started its node by itself
	Host                // phx start or phx join, which lend their machine
	Guest               // a command that is a member while it runs, or its local worker
	Child               // a program that phx runs for a job
)

// String returns the role's name in lower case.
func (r Role) String() string {
	if names := [...]string{"library", "host", "guest", "child"}; int(r) < len(names) {
		return names[r]
	}
	return fmt.Sprintf("role %d", uint8(r))
}

// Traits are the facts about a member that decide what work it gets. They never change.
type Traits struct {
	Role Role
	// Platform is as in "linux/amd64".
	Platform string
	// Labels are the user's. The map is shared.
	Labels map[string]string
	// Scope is the job that a [Child] was started for. Jobs and spaces do not
	// reach from one scope into another.
	Scope string
}

// These limits leave room for addresses in the metadata.
const (
	maxLabelBytes = 200
	maxScopeBytes = 64
)

// Matches reports whether the member has every one of the labels.
func (t Traits) Matches(where map[string]string) bool {
	for key, want := range where {
		if value, ok := t.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (t Traits) check() error {
	if len(t.Scope) > maxScopeBytes {
		return fmt.Errorf("the job's ID %q is longer than %d bytes", t.Scope, maxScopeBytes)
	}
	size := 0
	for key, value := range t.Labels {
		label := key + "=" + value
		if key == "" || strings.Count(label, "=") > 1 || strings.Contains(label, ",") ||
			!utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
			return fmt.Errorf("the label %q needs a key, and printable text without commas or a second =", label)
		}
		size += len(label) + 1
	}
	if size > maxLabelBytes {
		return fmt.Errorf("the node's labels take %d bytes: the limit is %d", size, maxLabelBytes)
	}
	return nil
}
