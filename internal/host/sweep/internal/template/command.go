package template

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Shell runs the commands that need one.
const Shell = "/bin/sh"

// Command is the command of a sweep. The zero Command runs the arguments themselves as a script.
type Command struct {
	script   Text
	variable string  // what the names of the script's variables begin with
	places   []place // one for each field of script
	direct   []word  // not nil if no shell is needed
	verbatim bool    // see ParseVerbatim
}

// ParseCommand joins words into a script, and adds {} if it has no replacement string.
// whole is as for [ParseText].
func ParseCommand(words []string, whole string) (*Command, error) {
	source := strings.Join(words, " ")
	if source == "" {
		return &Command{}, nil
	}
	script, err := ParseText(source, whole)
	if err != nil {
		return nil, err
	}
	if !script.Varies() {
		script = Text{[]string{source + " ", ""}, []field{{spelling: cmp.Or(whole, "{}")}}}
	}
	c := &Command{script: script, variable: "phx_arg"}
	for strings.Contains(source, c.variable) {
		c.variable += "x"
	}
	if err := c.analyze(); err != nil {
		return nil, err
	}
	return c, nil
}

// ParseVerbatim is [ParseCommand] for a program and its arguments, which no shell is to read.
func ParseVerbatim(words []string, whole string) (*Command, error) {
	if len(words) == 0 {
		return &Command{}, nil
	}
	c := &Command{verbatim: true}
	varies := false
	for _, w := range words {
		text, err := ParseText(w, whole)
		if err != nil {
			return nil, err
		}
		varies = varies || text.Varies()
		c.direct = append(c.direct, word{text, slices.Repeat([]bool{true}, len(text.fields)), w == ""})
	}
	if !varies {
		c.direct = append(c.direct, word{Text{[]string{"", ""}, []field{{}}}, []bool{true}, false})
	}
	return c, nil
}

// Show returns the command as GNU parallel prints it, with the values in quotes.
func (c *Command) Show(v Values) string {
	switch {
	case c.verbatim:
		return quoteAll(expandWords(c.direct, v))
	case !c.script.Varies():
		return strings.Join(v.Args, " ")
	}
	return c.script.fill(func(i int) string { return quoteAll(c.script.fields[i].values(v)) })
}

var wholeNumber = regexp.MustCompile(`^[-+]?[0-9]+$`)

// Argv returns the program to execute and its arguments. It fails for a value that is
// not safe in its place.
func (c *Command) Argv(v Values) ([]string, error) {
	switch {
	case c.direct != nil:
		return expandWords(c.direct, v), nil
	case !c.script.Varies():
		return []string{Shell, "-c", "--", strings.Join(v.Args, " ")}, nil
	}
	// The script copies its parameters first, as a function or a shift would hide them.
	var prologue strings.Builder
	var parameters []string
	expansions := make([]string, len(c.places))
	for i, p := range c.places {
		f := c.script.fields[i]
		var variables []string
		for _, value := range f.values(v) {
			if p.number != "" && !wholeNumber.MatchString(value) {
				return nil, fmt.Errorf("%s stands in %s, which takes only a whole number, and it is %.80q", f.spelling, p.number, value)
			}
			parameters = append(parameters, value)
			n := strconv.Itoa(len(parameters))
			prologue.WriteString(c.variable + n + "=${" + n + "}; ")
			variables = append(variables, "${"+c.variable+n+"}")
		}
		if variables == nil {
			prologue.WriteString(c.variable + "=; ")
		}
		expansions[i] = p.quoting.write(variables, "${"+c.variable+"}")
	}
	script := prologue.String() + "set --; " + c.script.fill(func(i int) string { return expansions[i] })
	return append([]string{Shell, "-c", script, "sh"}, parameters...), nil
}

func quoteAll(values []string) string {
	for i, value := range values {
		values[i] = quote(value)
	}
	return strings.Join(values, " ")
}

var needsNoQuotes = regexp.MustCompile(`^[-_.+/a-zA-Z0-9]+$`)

// quote returns s as one word of a script, spelled as GNU parallel spells it.
func quote(s string) string {
	switch {
	case s == "":
		return "''"
	case needsNoQuotes.MatchString(s):
		return s
	}
	quoted := "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'"
	return strings.TrimSuffix(strings.TrimPrefix(quoted, "''"), "''")
}
