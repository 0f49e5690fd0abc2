package template

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is a word of a command that needs no shell.
type word struct {
	Text
	splits []bool // for each field, whether every further value begins a new word
	quoted bool   // it is a word even if it comes to nothing
}

func expandWords(words []word, v Values) (argv []string) {
	for _, w := range words {
		current, exists := w.literals[0], w.quoted
		for i, f := range w.fields {
			for n, value := range f.values(v) {
				switch {
				case n > 0 && w.splits[i]:
					argv, current = append(argv, current), ""
				case n > 0:
					current += " "
				}
				current, exists = current+value, true
			}
			current += w.literals[i+1]
		}
		if exists || current != "" {
			argv = append(argv, current)
		}
	}
	return argv
}

// directWords returns the words of a script that only names a program and its arguments.
// It returns nil if a shell has more to do than to remove quotes.
func (a *analysis) directWords(file *syntax.File) (words []word) {
	if len(file.Stmts) != 1 {
		return nil
	}
	stmt := file.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || len(stmt.Redirs) > 0 || stmt.Negated || stmt.Background {
		return nil
	}
	for _, arg := range call.Args {
		var w word
		text, ok := a.unquote(arg.Parts, `\*?[~{`, &w.quoted)
		if !ok {
			return nil
		}
		w.literals = a.marker.Split(text, -1)
		for _, i := range a.fieldsIn(text) {
			w.fields, w.splits = append(w.fields, a.script.fields[i]), append(w.splits, a.places[i].quoting == asWords)
		}
		if len(w.literals) != len(w.fields)+1 {
			return nil
		}
		words = append(words, w)
	}
	return words
}

// unquote returns the text of parts, with its markers. It fails at any other expansion,
// and at the special characters.
func (a *analysis) unquote(parts []syntax.WordPart, special string, quoted *bool) (text string, ok bool) {
	for _, part := range parts {
		var more string
		switch part := part.(type) {
		case *syntax.Lit:
			more, ok = part.Value, !strings.ContainsAny(part.Value, special)
		case *syntax.ParamExp:
			more, ok = markerOf(part), a.fieldsIn(markerOf(part)) != nil
		case *syntax.SglQuoted:
			more, ok, *quoted = part.Value, !part.Dollar, true
		case *syntax.DblQuoted:
			more, ok = a.unquote(part.Parts, `\`, quoted)
			ok, *quoted = ok && !part.Dollar, true
		default:
			ok = false
		}
		if !ok {
			return "", false
		}
		text += more
	}
	return text, true
}
