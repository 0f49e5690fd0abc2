package qsort

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxKeys bounds how much longer than its line a sort key is.
const maxKeys = 256

// Order says how lines are sorted. Its fields mean what the flags in their comments mean
// to GNU sort in the C locale, and the zero Order compares bytes.
type Order struct {
	// Numeric (-n) compares the decimal numbers that keys begin with.
	Numeric bool
	// Reverse (-r) puts the greatest first.
	Reverse bool
	// Unique (-u) keeps only the first of the lines whose keys are equal.
	Unique bool
	// Stable (-s) leaves lines with equal keys in input order. Otherwise they compare by their bytes.
	Stable bool

	// Keys has the argument of each -k, with spaces between them: "3,3nr 1.2,1.4".
	// Without any, the whole line is the key. A key that has a modifier of its own
	// ignores the flags that could be modifiers, which are all but -s and -u.
	Keys string
	// Separator (-t) is the byte between fields. Without one, a field begins with the blanks before it.
	Separator string
	// Header keeps the first line on top. It is left out of later inputs that begin with it too.
	Header bool

	// General (-g) compares floating-point numbers, Human (-h) sizes such as 2K and 1G,
	// Month (-M) the names of months, and Version (-V) the numbers within a text.
	General, Human, Month, Version bool
	// FoldCase (-f) takes lower case for upper case, and SkipBlanks (-b) skips the blanks that a field begins with.
	FoldCase, SkipBlanks bool
	// Dictionary (-d) looks only at letters, digits and blanks, and Printable (-i) only at printable ASCII.
	Dictionary, Printable bool
}

// Check returns the error that sorting in this order would, without the need for a cluster.
func (o Order) Check() error {
	_, err := o.collation()
	return err
}

// flags returns the order's flags by sort's letters for them.
func (o *Order) flags() map[rune]*bool {
	return map[rune]*bool{
		'b': &o.SkipBlanks, 'd': &o.Dictionary, 'f': &o.FoldCase, 'g': &o.General, 'h': &o.Human, 'i': &o.Printable,
		'M': &o.Month, 'n': &o.Numeric, 'r': &o.Reverse, 's': &o.Stable, 'u': &o.Unique, 'V': &o.Version,
	}
}

// letters returns those of the flags that are set.
func (o Order) letters() string {
	flags := o.flags()
	maps.DeleteFunc(flags, func(_ rune, set *bool) bool { return !*set })
	return string(slices.Sorted(maps.Keys(flags)))
}

// setLetters sets flags, and reports whether all of them exist.
func (o *Order) setLetters(letters string) bool {
	flags := o.flags()
	for _, letter := range letters {
		if flags[letter] == nil {
			return false
		}
		*flags[letter] = true
	}
	return true
}

func (o Order) collation() (collation, error) {
	if len(o.Separator) > 1 || o.Separator == "\n" {
		return collation{}, fmt.Errorf("the separator %q must be a single byte, and no newline", o.Separator)
	}
	inherited := strings.NewReplacer("s", "", "u", "").Replace(o.letters())
	texts := strings.Fields(o.Keys)
	if len(texts) > maxKeys {
		return collation{}, fmt.Errorf("there are %d keys, and the limit is %d", len(texts), maxKeys)
	}
	c := collation{order: o}
	for _, text := range texts {
		k, err := parseKey(text, inherited)
		if err != nil {
			return collation{}, fmt.Errorf("key %s: %w", text, err)
		}
		c.keys = append(c.keys, k)
	}
	if len(texts) == 0 && inherited != "" && inherited != "r" {
		wholeLine, err := parseKey("1", inherited)
		if err != nil {
			return collation{}, err
		}
		c.keys = append(c.keys, wholeLine)
	}
	c.lastResort = len(c.keys) == 0 || !o.Stable && !o.Unique
	// Reading backwards would turn a stable order's equal lines around.
	c.backwards = o.Reverse && (c.lastResort || o.Unique)
	return c, nil
}
