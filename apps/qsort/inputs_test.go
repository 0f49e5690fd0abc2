package qsort

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

// text returns n lines. With a few thousand, a job has several cells.
func text(n int, line func(rng *rand.Rand, i int) string) []byte {
	var b bytes.Buffer
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		b.WriteString(line(rng, i) + "\n")
	}
	return b.Bytes()
}

// word returns up to most bytes of an alphabet.
func word(rng *rand.Rand, alphabet string, most int) string {
	w := make([]byte, rng.IntN(most+1))
	for i := range w {
		w[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return string(w)
}

func oneOf(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func randomLine(rng *rand.Rand, _ int) string { return word(rng, "abcXYZ0123456789 -.", 40) }

func sortedLine(_ *rand.Rand, i int) string { return fmt.Sprintf("%020d", i) }

func equalLine(*rand.Rand, int) string { return "7 of the same" }

func skewedLine(rng *rand.Rand, i int) string {
	if rng.IntN(20) == 0 {
		return randomLine(rng, i)
	}
	return oneOf(rng, "5 common", "5 common", "5 common", "5 commoner", "")
}

func prefixedLine(rng *rand.Rand, i int) string {
	if i%500 == 0 {
		return oneOf(rng, "", "https", "https://example.org/b", "z")
	}
	return "https://example.org/" + strings.Repeat("a/", 20+rng.IntN(3)*20) + word(rng, "ab", 12)
}

func numberLine(rng *rand.Rand, _ int) string {
	long := strings.Repeat("9", longWhole-3+rng.IntN(5))
	return oneOf(rng, "", "", "", " ", "\t ", "\v", "x") + oneOf(rng, "", "", "-", "-", "+", "--", "- ") +
		oneOf(rng, "", "", "", "", "00", "18446744073709551616", long) + word(rng, "0019", 3) +
		oneOf(rng, "", ".", ".", ".0000000000000000000000", ",", "e") + word(rng, "0019", 3) + oneOf(rng, "", "", " a", " b", ".5")
}

var inputs = map[string]func() []byte{
	"random":           func() []byte { return text(4000, randomLine) },
	"sorted":           func() []byte { return text(4000, sortedLine) },
	"reversed":         func() []byte { return text(4000, func(r *rand.Rand, i int) string { return sortedLine(r, 4000-i) }) },
	"all equal":        func() []byte { return text(6000, equalLine) },
	"skewed":           func() []byte { return text(10000, skewedLine) },
	"common prefixes":  func() []byte { return text(1500, prefixedLine) },
	"numbers":          func() []byte { return text(5000, numberLine) },
	"empty":            func() []byte { return nil },
	"one byte":         func() []byte { return []byte("a") },
	"only newlines":    func() []byte { return bytes.Repeat(newline, 40000) },
	"no final newline": func() []byte { return append(text(4000, randomLine), "5 last"...) },
	"CRLF": func() []byte {
		return text(12000, func(r *rand.Rand, _ int) string { return word(r, "a1\t\r ", 8) + "\r" })
	},
	"NUL and not UTF-8": func() []byte {
		return text(10000, func(r *rand.Rand, _ int) string { return word(r, "\x00\x00\x00\x01\xff\xff\xc31", 18) })
	},
	"only the highest bytes": func() []byte { return text(6000, func(r *rand.Rand, _ int) string { return word(r, "\xff", 20) }) },
}

// longInputs are too large to be sorted in every order.
var longInputs = map[string]func() []byte{
	"a line of 10 MB": func() []byte {
		return slices.Concat(text(3000, randomLine), bytes.Repeat([]byte("1"), 10e6), text(3000, randomLine))
	},
	"lines that are too long to sample": func() []byte {
		return text(30, func(r *rand.Rand, _ int) string {
			return strings.Repeat("4", minSampleBytes/fewestSamples-1) + oneOf(r, "", "4", "44", "45")
		})
	},
}

func everyOrder() (orders []Order) {
	for i := range 8 {
		orders = append(orders, Order{Numeric: i&1 != 0, Reverse: i&2 != 0, Unique: i&4 != 0})
	}
	return orders
}

// reference returns what the system's sort makes of the input.
func reference(t *testing.T, input []byte, o Order) []byte {
	t.Helper()
	want, err := gnuSort(t, input, o)
	if err != nil {
		t.Fatalf("sort %q: %v", arguments(o), err)
	}
	return want
}

var hasGNUSort = sync.OnceValue(func() bool {
	version, _ := exec.Command("sort", "--version").Output()
	return bytes.Contains(version, []byte("GNU"))
})

func arguments(o Order) (args []string) {
	if letters := o.letters(); letters != "" {
		args = append(args, "-"+letters)
	}
	if o.Separator != "" {
		args = append(args, "-t"+strings.ReplaceAll(o.Separator, "\x00", `\0`))
	}
	for k := range strings.FieldsSeq(o.Keys) {
		args = append(args, "-k"+k)
	}
	return args
}

func gnuSort(t *testing.T, input []byte, o Order) ([]byte, error) {
	if !hasGNUSort() {
		t.Skip("there is no GNU sort to compare with")
	}
	cmd := exec.Command("sort", arguments(o)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "LC_ALL=C"), bytes.NewReader(input)
	return cmd.Output()
}
