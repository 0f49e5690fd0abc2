// Package template expands GNU parallel's replacement strings, such as {} and {1/.}.
//
// text.go finds them and expands plain text. command.go turns a command into what a task
// executes, and never puts an argument into a script: the script names a variable, whose
// value the shell gets as a parameter. place.go finds out how each variable must be quoted,
// and direct.go recognizes the commands that need no shell.
package template

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Values are what the replacement strings of one task stand for.
type Values struct {
	Seq  int
	Args []string
}

// field is a replacement string.
type field struct {
	spelling string
	column   int    // from 1, or from -1 for the last; 0 is all of them
	modifier string // "", ".", "/", "//", "/." or "#"
}

// Text is a string with replacement strings.
type Text struct {
	literals []string // before, between and after the fields
	fields   []field
}

const fieldPattern = `\{(-?[0-9]+)?(\.|//|/\.|/)?\}|\{[#%]\}|\{=(?s:.*?)=\}`

// ParseText finds the replacement strings in s. If whole is not empty, it takes the place of {}.
func ParseText(s, whole string) (Text, error) {
	pattern := fieldPattern
	if whole != "" {
		pattern = regexp.QuoteMeta(whole) + "|" + pattern
	}
	fields, err := regexp.Compile(pattern)
	if err != nil {
		return Text{}, fmt.Errorf("%q cannot be a replacement string: %w", whole, err)
	}
	var t Text
	end := 0
	for _, at := range fields.FindAllStringSubmatchIndex(s, -1) {
		f := field{spelling: s[at[0]:at[1]]}
		switch {
		case f.spelling == whole:
		case f.spelling == "{}" && whole != "":
			continue
		case f.spelling == "{%}":
			return Text{}, fmt.Errorf("GNU parallel's {%%}, the number of the job slot, is not supported; {#} is the number of the task")
		case strings.HasPrefix(f.spelling, "{="):
			return Text{}, fmt.Errorf("GNU parallel's Perl expressions, such as %s, are not supported", f.spelling)
		case f.spelling == "{#}":
			f.modifier = "#"
		default:
			if at[2] >= 0 {
				f.column, _ = strconv.Atoi(s[at[2]:at[3]]) // out of range, it is a column that no task has
			}
			if at[4] >= 0 {
				f.modifier = s[at[4]:at[5]]
			}
		}
		t.literals, t.fields, end = append(t.literals, s[end:at[0]]), append(t.fields, f), at[1]
	}
	t.literals = append(t.literals, s[end:])
	return t, nil
}

// Varies reports whether t has a replacement string.
func (t Text) Varies() bool { return len(t.fields) > 0 }

// Expand returns t with the values as they are, and a space between those of one field.
func (t Text) Expand(v Values) string {
	return t.fill(func(i int) string { return strings.Join(t.fields[i].values(v), " ") })
}

// fill returns t with replacement(i) in the place of field i.
func (t Text) fill(replacement func(i int) string) string {
	var b strings.Builder
	for i, literal := range t.literals {
		if b.WriteString(literal); i < len(t.fields) {
			b.WriteString(replacement(i))
		}
	}
	return b.String()
}

// values returns what f stands for, which is nothing if the task lacks f's column.
func (f field) values(v Values) []string {
	args := v.Args
	switch {
	case f.modifier == "#":
		return []string{strconv.Itoa(v.Seq)}
	case f.column > len(args), f.column < -len(args):
		return nil
	case f.column > 0:
		args = args[f.column-1:][:1]
	case f.column < 0:
		args = args[len(args)+f.column:][:1]
	}
	values := make([]string, len(args))
	for i, arg := range args {
		values[i] = modify(arg, f.modifier)
	}
	return values
}

func modify(path, modifier string) string {
	base := strings.LastIndexByte(path, '/') + 1
	switch modifier {
	case ".":
		if dot := strings.LastIndexByte(path, '.'); dot >= base {
			return path[:dot]
		}
	case "/":
		return path[base:]
	case "/.":
		return modify(path[base:], ".")
	case "//":
		return dirname(path)
	}
	return path
}

// dirname is that of POSIX. Unlike path.Dir, it leaves "." and ".." where they are.
func dirname(path string) string {
	dir := strings.TrimRight(path, "/")
	if dir = strings.TrimRight(dir[:strings.LastIndexByte(dir, '/')+1], "/"); dir != "" {
		return dir
	}
	if strings.HasPrefix(path, "/") {
		return "/"
	}
	return "."
}
