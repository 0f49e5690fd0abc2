package qsort

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var seeds = flag.Int("seeds", 150, "how many random orders to compare with GNU sort")

// randomField is a value of any kind that a key can compare. It is never NaN, whose
// order differs among the versions of sort.
func randomField(rng *rand.Rand) string {
	pad := oneOf(rng, "", "", "", "", " ", "  ", "\t")
	sign := oneOf(rng, "", "", "", "-", "-", "+")
	switch rng.IntN(9) {
	case 0:
		return pad + sign + word(rng, "0129", 3)
	case 1:
		return pad + sign + word(rng, "019", 2) + "." + word(rng, "015", 2) + word(rng, "kKmMGYeE", 1)
	case 2:
		return pad + sign + word(rng, "015.", 3) + oneOf(rng, "e", "E-", "e+") + word(rng, "0123", 2)
	case 3:
		return pad + sign + oneOf(rng, "inf", "INFINITY", "in", "0x", "0X1", "0x.8", "\r1", "\v2") + word(rng, "1aFp-.", 3)
	case 4:
		return pad + oneOf(rng, "jan", "Feb", "MARCH", "ma", "May", "dec", "Oct")
	case 5:
		return word(rng, "..~-ab0019Z", 8)
	case 6:
		return pad + word(rng, "aAbB_", 3)
	case 7:
		return word(rng, "\x00\x01\t\x0b\r\x7f\xff a", 3)
	}
	return oneOf(rng, "", "1", "a")
}

func randomOrder(rng *rand.Rand) Order {
	modifiers := func() string {
		return oneOf(rng, "", "", "", "n", "n", "g", "g", "h", "M", "V") + word(rng, "bbrrrf", 2) + oneOf(rng, "", "", "", "", "", "", "", "d", "i", word(rng, "dign", 2))
	}
	position := func() string {
		return fmt.Sprint(1+rng.IntN(4), oneOf(rng, "", "", "", fmt.Sprint(".", 1+rng.IntN(5))))
	}
	o := Order{Separator: oneOf(rng, "", "", "", ",", ",", ",", " ", "\t", "\x00", ".", "1"), Stable: rng.IntN(3) == 0, Unique: rng.IntN(4) == 0}
	o.setLetters(oneOf(rng, "", "r", modifiers(), modifiers()))
	for range rng.IntN(4) {
		field := 1 + rng.IntN(4)
		o.Keys += oneOf(rng,
			position()+oneOf(rng, "", modifiers()),
			fmt.Sprint(field, ",", field, oneOf(rng, "", ".0"), oneOf(rng, "", modifiers())),
			position()+oneOf(rng, "", "b", "r")+","+position()+oneOf(rng, "", modifiers()),
		) + " "
	}
	return o
}

func randomTable(rng *rand.Rand, lines int, separator string) []byte {
	var b bytes.Buffer
	for range lines {
		for range rng.IntN(5) {
			b.WriteString(randomField(rng) + oneOf(rng, separator, separator, separator, separator, " "))
			if separator == "" {
				b.WriteString(oneOf(rng, " ", "\t"))
			}
		}
		b.WriteString(randomField(rng) + "\n")
	}
	return b.Bytes()
}

// onTwoNodes is slow to start, so a test sorts many times in it.
func onTwoNodes(t *testing.T, f func(*testing.T, *celltest.Cluster)) {
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		c.Join()
		f(t, c)
	})
}

func TestRandomKeysAndFlagsAgainstSort(t *testing.T) {
	// For -V, sort 9.1 takes all of ".a" for an extension. Later ones do not.
	sameVersions := string(reference(t, []byte(".1\n.a\n"), Order{Version: true})) == ".a\n.1\n"
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		for seed := range uint64(*seeds) {
			rng := rand.New(rand.NewPCG(seed, 0))
			o := randomOrder(rng)
			input := randomTable(rng, []int{300, 300, 4000}[seed%3], o.Separator) // the last has several cells
			if !sameVersions && strings.Contains(o.letters()+o.Keys, "V") {
				input = bytes.ReplaceAll(input, []byte("."), []byte("_"))
			}
			want, refusal := gnuSort(t, input, o)
			if err := o.Check(); (err == nil) != (refusal == nil) {
				t.Fatalf("seed %d: sort %q gives %v, and phx %v", seed, arguments(o), refusal, err)
			} else if err == nil {
				sorts(t, c, bytes.NewReader(input), o, noCheckpoints, want)
			}
		}
	})
}

// closeNumbers returns numerals at and around a long double, and the ties on both sides of it.
func closeNumbers(rng *rand.Rand) (lines []string) {
	mantissa := []uint64{rng.Uint64() | 1<<63, 1<<64 - 1, 1 << 63, rng.Uint64N(4)}[rng.IntN(4)]
	exponent := []int{0, 1, rng.IntN(180) - 150, rng.IntN(180) - 150, rng.IntN(2000) - 1000, 1 - exponentBias, maxExponent - 1 - exponentBias}[rng.IntN(7)]
	for quarters := range 5 {
		x := new(big.Float).SetPrec(80).SetUint64(mantissa)
		x.SetMantExp(x.Add(x, big.NewFloat(float64(quarters-2)/4)), exponent)
		lines = append(lines, x.Text('x', -1))
		if max(exponent, -exponent) < 1000 { // or else it takes long to print
			lines = append(lines, x.Text('e', 17), x.Text('e', 18), x.Text('e', 19), x.Text('e', 800))
		}
	}
	return lines
}

func TestGeneralNumbersAreEqualWhereSortSaysSo(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("sort's long double has another precision here")
	}
	rng := rand.New(rand.NewPCG(1, 2))
	tie := "18446744073709551617." + strings.Repeat("0", exactDigits)
	lines := []string{
		"1e4932", "1.2e4932", "1e99999999999999999999", "inf", "1e-4950", "2e-4951", "1e-4951", "0", "-0", "1e-99999999999999999999", "0e9999",
		tie, tie + "1", "18446744073709551616", "18446744073709551618", "0." + strings.Repeat("0", 6000) + "1e6001", "1", "x", "",
	}
	for range *seeds {
		lines = append(lines, closeNumbers(rng)...)
	}
	rng.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	input := []byte(strings.Join(lines, "\n") + "\n-" + strings.Join(lines, "\n-"))
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		for _, o := range []Order{{General: true, Stable: true}, {General: true, Unique: true}} {
			sorts(t, c, bytes.NewReader(input), o, noCheckpoints, reference(t, input, o))
		}
		sorts(t, c, strings.NewReader("-inf\n-nan\nnan\nx\nNaN\n"), Order{General: true}, noCheckpoints, []byte("x\nNaN\nnan\n-nan\n-inf\n"))
	})
}

func FuzzRounding(f *testing.F) {
	for _, seed := range []string{"0.1", "9999999999999999999e27", "1234567890123456789e-27", "3689348814741910323e1", "0x1p-16446"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if n, ok := parseNumeral(text); ok && n.round() != n.roundBig() {
			t.Errorf("%q rounds to %x, want %x", text, n.round(), n.roundBig())
		}
	})
}

func TestBadOrdersAreRefusedWithTheirCause(t *testing.T) {
	for o, cause := range map[Order]string{
		{Keys: "0"}: "count from 1", {Keys: "1.0"}: "count from 1", {Keys: "1,0"}: "count from 1",
		{Keys: "1,2,3"}: "key 1,2,3: want FIELD", {Keys: "price"}: "want FIELD", {Keys: "1R"}: "R is none of the modifiers",
		{Keys: "1n,1g"}: "-n and -g", {Numeric: true, Dictionary: true}: "-d and -n",
		{Separator: "ab"}: "single byte", {Keys: strings.Repeat("1 ", maxKeys+1)}: "the limit is 256",
	} {
		if _, err := Lines(t.Context(), nil, io.Discard, strings.NewReader("a"), o, noCheckpoints); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %q", arguments(o), err, cause)
		}
	}
}

func TestManyKeysStayWithinTheScratch(t *testing.T) {
	o := Order{Keys: strings.Repeat("2g 1V 1r ", 8), Stable: true, Reverse: true}
	input := randomTable(rand.New(rand.NewPCG(1, 2)), 3000, "")
	keyed, err := o.collation()
	if err != nil {
		t.Fatal(err)
	}
	l, s, runs := newLayout(int64(len(input)), false, keyed, 0), scratch{text: input}, 0
	for range s.runs(l) {
		if runs++; cap(s.keys.bytes) > l.runKeyBytes()*9/8 { // the allocator rounds up
			t.Fatalf("the sort keys take %d bytes, and %d are reserved", cap(s.keys.bytes), l.runKeyBytes())
		}
	}
	if runs <= l.cells() {
		t.Fatalf("%d runs do not make a cell merge", runs)
	}
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		sorts(t, c, bytes.NewReader(input), o, noCheckpoints, reference(t, input, o))
	})
}

func TestTheHeaderStaysOnTop(t *testing.T) {
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		for _, tc := range []struct {
			inputs   []string
			want     string
			warnings int
		}{
			{[]string{""}, "", 0},
			{[]string{"z"}, "z\n", 0},
			{[]string{"\nb\na"}, "\na\nb\n", 0},
			{[]string{"m\nz\nm\na\n"}, "m\na\nm\nz\n", 0},
			{[]string{"", "z\nc", "z", "\ufeffz\r\nb\n"}, "z\nb\nc\n", 0},
			{[]string{"z\nc\n", "b\na\n"}, "z\na\nb\nc\n", 1},
		} {
			var readers []io.Reader
			for _, in := range tc.inputs {
				readers = append(readers, strings.NewReader(in))
			}
			var out strings.Builder
			r, err := LinesOf(t.Context(), c, &out, readers, Order{Header: true}, noCheckpoints)
			if err != nil || out.String() != tc.want || !r.Passed || len(r.Warnings) != tc.warnings || r.Digest != digestOf([]byte(tc.want)) {
				t.Errorf("%q gave %q, %+v and %v, want %q", tc.inputs, out.String(), r, err, tc.want)
			}
		}
	})
}

func TestAJobResumesOnlyInItsOwnOrder(t *testing.T) {
	o := Order{Keys: "2,2g 1r", Separator: ",", Stable: true}
	rows := randomTable(rand.New(rand.NewPCG(1, 2)), 12000, ",")
	input, want := append([]byte("z,9\n"), rows...), append([]byte("z,9\n"), reference(t, rows, o)...)
	o.Header = true
	opts := cell.Options{CheckpointDir: t.TempDir(), CheckpointEvery: 3 * time.Second}
	onTwoNodes(t, func(t *testing.T, c *celltest.Cluster) {
		if _, err := Lines(t.Context(), c, &fullDisk{8}, bytes.NewReader(input), o, opts); !errors.Is(err, errFull) {
			t.Fatalf("got %v, want the writer's error", err)
		}
		other := o
		other.Keys, opts.Resume = "2,2n 1r", true
		if _, err := Lines(t.Context(), c, io.Discard, bytes.NewReader(input), other, opts); !errors.Is(err, cell.ErrResume) {
			t.Fatalf("other keys gave %v", err)
		}
		if r := sorts(t, c, bytes.NewReader(input), o, opts, want); !r.Resumed {
			t.Error("the job began afresh")
		}
	})
}

func FuzzParams(f *testing.F) {
	f.Add(encode(fixedParams{Version: 1, Numeric: true, Cells: 1}), []byte("1.5"))
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		o := randomOrder(rng)
		f.Add(newLayout(1<<20, false, collation{order: o}, 0).encode(), randomTable(rng, 1, o.Separator))
	}
	f.Fuzz(func(t *testing.T, params, text []byte) {
		l, err := decodeLayout(params)
		if err != nil {
			return
		}
		if !l.isEncodedBy(l.encode()) {
			t.Errorf("%+v does not survive its encoding", l)
		}
		line, _, _ := bytes.Cut(text, newline)
		if key := l.appendKey(nil, line); len(key) > len(line)+len(l.keys)*(keyGrowth*len(line)+16) {
			t.Errorf("%q has a sort key of %d bytes", line, len(key))
		}
	})
}

// A checkpoint has parameters and pivots. If either of these changes, so must formatVersion.
func TestFormat2KeepsItsBytes(t *testing.T) {
	c, err := Order{Keys: "1,1 2,2nr 3,3g 4,4h 5,5M 6V", Separator: ",", Stable: true}.collation()
	if err != nil {
		t.Fatal(err)
	}
	const params = "\x02\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x07\x00\x00\x00\x00\x00\x00\x00" + "\x01\x00\x00\x00" +
		"\x01s" + "\x01," + "\x1b1,1 2,2nr 3,3g 4,4h 5,5M 6V"
	if got := newLayout(7, false, c, 0).encode(); string(got) != params {
		t.Errorf("the parameters are %q, want %q", got, params)
	}
	const key = "a\x0a\x00" + "\x7d\xd9\xff" + "\x04\x3f\xff\xc0\x00\x00\x00\x00\x00\x00\x00" + "\x82\x82\x30" + "\x03" +
		"\x04" + "\x02\x01\x82\x20\x01" + "\x02\x01\x82\x20\x01"
	if got := c.appendKey(nil, []byte("a\t,1.5,1.5,2M,mar,A1")); string(got) != key {
		t.Errorf("the sort key is %q, want %q", got, key)
	}
}
