package launch

import "testing"

func TestWhoseProcessesLogindKills(t *testing.T) {
	for _, c := range []struct {
		properties, user string
		want             bool
	}{
		{"b false\nas 0\nas 0\n", "ann", false},
		{"b true\nas 0\nas 0\n", "ann", true},
		{"b true\nas 0\nas 0\n", "root", false},
		{"b true\nas 0\nas 2 \"bob\" \"ann\"\n", "ann", false},
		{"b true\nas 0\nas 1 \"anna\"\n", "ann", true},
		{"b true\nas 0\nas 1 \"ann\"\n", "root", true},
		{"b true\nas 1 \"bob\"\nas 0\n", "ann", false},
		{"b false\nas 1 \"ann\"\nas 0\n", "ann", true},
		{"", "ann", false},
	} {
		if got := killsUser(c.properties, c.user); got != c.want {
			t.Errorf("%q for %s: got %v", c.properties, c.user, got)
		}
	}
}
