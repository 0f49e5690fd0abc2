package main

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// table lines up rows whose columns are separated by tabs.
func table(rows []string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // a Builder does not fail
	return b.String()
}

// shellWord quotes s if a POSIX shell would not take it as it is.
func shellWord(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}
	if !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// outcomes sums up what has become of many members.
type outcomes struct {
	order []string
	names map[string][]string
}

func (o *outcomes) add(name, outcome string) {
	if o.names == nil {
		o.names = map[string][]string{}
	}
	if o.names[outcome] == nil {
		o.order = append(o.order, outcome)
	}
	o.names[outcome] = append(o.names[outcome], name)
}

// text has a line for each outcome, with the members that have had it.
func (o *outcomes) text() string {
	var b strings.Builder
	for _, outcome := range o.order {
		fmt.Fprintf(&b, "on %s: %s\n", strings.Join(o.names[outcome], ", "), outcome)
	}
	return b.String()
}
