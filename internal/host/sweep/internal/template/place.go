package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// place is what stands around a replacement string in a script.
type place struct {
	quoting quoting
	// number names the construct if a shell may evaluate the value there. Only digits are safe.
	number string
}

// quoting is what a variable needs around it, for the shell to take its value as it is.
type quoting int

const (
	unknown        quoting = iota
	asWords                // among a command's words, where each value is a word
	asOneWord              // in an assignment, a redirection, a case or ${NAME:-…}
	bare                   // in double quotes, a here-document, a comment or arithmetic
	inSingleQuotes         // which have to be closed, and opened again
)

// write returns the text that expands the variables. empty stands in if there are none.
func (q quoting) write(variables []string, empty string) string {
	joined := strings.Join(variables, " ")
	switch {
	case q == inSingleQuotes:
		return `'"` + joined + `"'`
	case len(variables) == 0:
		return empty
	case q == asWords:
		return `"` + strings.Join(variables, `" "`) + `"`
	case q == asOneWord:
		return `"` + joined + `"`
	}
	return joined
}

// analysis finds the fields of a script in its syntax tree, where each is a marker: a
// variable whose name ends in the field's index.
type analysis struct {
	*Command
	source  string // what was parsed
	marker  *regexp.Regexp
	path    []syntax.Node // from the root to the node at hand
	refusal error
}

// misread replaces characters that are ordinary to a shell, but not to the parser. Within
// $(…), that takes a # for a comment even in the middle of a word.
var misread = strings.NewReplacer("\r", "_", "\x00", "_", "}#", "}_", "'#", "'_", `"#`, `"_`)

// analyze sets c.places and c.direct.
func (c *Command) analyze() error {
	marked := c.script.fill(func(i int) string { return "${" + c.variable + strconv.Itoa(i) + "}" })
	readable := misread.Replace(strings.ToValidUTF8(marked, "_"))
	c.places = make([]place, len(c.script.fields))
	a := analysis{Command: c, source: readable, marker: regexp.MustCompile(`\$\{` + c.variable + `([0-9]+)\}`)}
	file, err := parse(readable)
	if err != nil {
		return fmt.Errorf("cannot read %q as a script for sh: %s (-q runs a command without a shell)", a.unmark(marked), a.unmark(err.Error()))
	}
	syntax.Walk(file, a.visit)
	for i, p := range c.places {
		switch before := c.script.literals[i]; {
		case p.quoting != unknown:
		case strings.HasSuffix(before, "$"):
			a.refuse(i, `right after a $`, `write $1 for a parameter of the shell, or \$ for a dollar sign`)
		case strings.HasSuffix(before, `\`):
			a.refuse(i, "right after a backslash", "remove the backslash, or double it")
		default:
			a.refuse(i, "where the shell expands no variable", "move it")
		}
	}
	if a.refusal == nil && readable == marked {
		c.direct = a.directWords(file)
	}
	return a.refusal
}

// parse tries the language of bash first: on some hosts that is sh, and it evaluates more.
func parse(script string) (file *syntax.File, err error) {
	for _, language := range []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX} {
		file, err = syntax.NewParser(syntax.Variant(language), syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
		if err == nil {
			return file, nil
		}
	}
	if bad, ok := errors.AsType[syntax.ParseError](err); ok {
		return nil, errors.New(bad.Text) // its position counts the markers
	}
	return nil, err
}

func (a *analysis) refuse(i int, where, advice string) {
	if a.refusal == nil {
		a.refusal = fmt.Errorf("%s stands %s, and an argument cannot be passed there safely: %s", a.script.fields[i].spelling, where, advice)
	}
}

// fieldsIn returns the indexes of the fields whose markers are in text.
func (a *analysis) fieldsIn(text string) (indexes []int) {
	for _, match := range a.marker.FindAllStringSubmatch(text, -1) {
		if i, err := strconv.Atoi(match[1]); err == nil && i < len(a.places) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// unmark returns text with the replacement strings in the place of their markers.
func (a *analysis) unmark(text string) string {
	return a.marker.ReplaceAllStringFunc(text, func(marker string) string {
		if found := a.fieldsIn(marker); found != nil {
			return a.script.fields[found[0]].spelling
		}
		return marker
	})
}

// markerOf returns the text of p, if p may be a marker.
func markerOf(p *syntax.ParamExp) string {
	if p.Param == nil {
		return ""
	}
	return "${" + p.Param.Value + "}"
}

func (a *analysis) visit(node syntax.Node) bool {
	if node == nil {
		a.path = a.path[:len(a.path)-1]
		return true
	}
	a.path = append(a.path, node)
	switch node := node.(type) {
	case *syntax.Comment:
		for _, i := range a.fieldsIn(node.Text) {
			if before := a.source[:min(int(node.Hash.Offset()), len(a.source))]; before != "" && strings.TrimRight(before, " \t\n;&|(") == before {
				a.refuse(i, "after a # that may or may not begin a comment", "put the # in quotes, or a space before it")
			}
			a.places[i].quoting = bare
		}
	case *syntax.ParamExp:
		for _, i := range a.fieldsIn(markerOf(node)) {
			a.settle(i, a.quotingHere())
		}
	case *syntax.SglQuoted:
		for _, i := range a.fieldsIn(node.Value) {
			if node.Dollar {
				a.refuse(i, "in $'…'", "put it after the closing quote")
			}
			a.settle(i, inSingleQuotes)
		}
	case *syntax.Lit:
		if r, ok := a.ancestor(2).(*syntax.Redirect); ok && r.Hdoc == a.ancestor(1) && isQuoted(r.Word) {
			for _, i := range a.fieldsIn(node.Value) {
				a.refuse(i, "in a here-document whose delimiter is quoted", "write <<END without quotes")
			}
		}
	}
	return true
}

func isQuoted(w *syntax.Word) bool { return w.Lit() == "" || strings.Contains(w.Lit(), `\`) }

// ancestor returns the node that is n steps above the one at hand, or nil.
func (a *analysis) ancestor(n int) syntax.Node {
	if n >= len(a.path) {
		return nil
	}
	return a.path[len(a.path)-1-n]
}

func (a *analysis) quotingHere() quoting {
	if _, ok := a.ancestor(1).(*syntax.DblQuoted); ok {
		return bare
	}
	switch owner := a.ancestor(2).(type) { // of the word
	case *syntax.CallExpr, *syntax.WordIter, *syntax.ArrayElem:
		return asWords
	case *syntax.Redirect:
		if owner.Hdoc == a.ancestor(1) {
			return bare
		}
	}
	return asOneWord
}

// settle records the place of field i, whose marker is in the node at hand. What stands
// around the innermost command does not matter, as $(…) begins anew.
func (a *analysis) settle(i int, q quoting) {
	p := place{quoting: q}
	for n := 1; ; n++ {
		outer, inner := a.ancestor(n), a.ancestor(n-1)
		if _, isCommand := outer.(*syntax.Stmt); isCommand || outer == nil {
			break
		}
		// Shells disagree on whether single quotes are quotes there.
		if _, inExpansion := outer.(*syntax.ParamExp); inExpansion && q == inSingleQuotes {
			a.refuse(i, "in single quotes within ${…}", "leave out the quotes")
		}
		if construct := evaluates(outer, inner); construct != "" {
			if p.number = construct; q != inSingleQuotes {
				p.quoting = bare
			}
		}
	}
	a.places[i] = p
}

var comparisons = []syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}

// evaluates names outer if a shell reads the value of its part inner as an expression.
// bash even runs the commands in one, such as a[$(…)].
func evaluates(outer, inner syntax.Node) string {
	const arithmetic, index = "arithmetic", "an index"
	switch outer := outer.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return arithmetic
	case *syntax.BinaryTest:
		if slices.Contains(comparisons, outer.Op) {
			return arithmetic
		}
	case *syntax.UnaryTest:
		if outer.Op == syntax.TsVarSet {
			return "[[ -v … ]]"
		}
	case *syntax.ParamExp:
		if outer.Slice != nil || outer.Index == inner {
			return index
		}
	case *syntax.Assign:
		if outer.Index == inner {
			return index
		}
	case *syntax.ArrayElem:
		if outer.Index == inner {
			return index
		}
	case *syntax.Redirect:
		if outer.Op == syntax.DplIn || outer.Op == syntax.DplOut {
			return "a redirection to a descriptor"
		}
	}
	return ""
}
