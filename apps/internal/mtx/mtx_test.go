package mtx

import (
	"math"
	"math/cmplx"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const (
	banner     = "%%MatrixMarket matrix "
	coordinate = banner + "coordinate real general\n"
	array      = banner + "array real general\n"
)

// read returns the matrix by rows. Bytes come one at a time, to cut every line.
func read(text string) ([]complex128, error) {
	r, err := NewReader(iotest.OneByteReader(strings.NewReader(text)), "a.mtx")
	if err != nil {
		return nil, err
	}
	rows, cols := r.Size()
	a := make([]complex128, rows*cols)
	return a, r.Read(func(row, col int, value complex128) error {
		a[row*int(cols)+col] += value
		return nil
	})
}

func TestForms(t *testing.T) {
	for text, want := range map[string][]complex128{
		"array complex general\n1 2\n1 2\n0 -4D0":                 {1 + 2i, -4i},
		"array complex hermitian\n2 2\n1 0\n2 3\n4 1e-17":         {1, 2 - 3i, 2 + 3i, 4 + 1e-17i},
		"array complex skew-symmetric\n2 2\n2 3":                  {0, -2 - 3i, 2 + 3i, 0},
		"coordinate complex symmetric\n2 2 2\n1 1 0 1\n2 1 2 3":   {1i, 2 + 3i, 2 + 3i, 0},
		"coordinate complex hermitian\n2 2 1\n1 2 2 3":            {0, 2 + 3i, 2 - 3i, 0},
		"coordinate real hermitian\n2 2 1\n2 1 4":                 {0, 4, 4, 0},
		"array real general\n2 3\n1\n2\n3\n4\n5\n6":               {1, 3, 5, 2, 4, 6},
		"array integer symmetric\n3 3\n1\n2\n3\n4\n5\n6":          {1, 2, 3, 2, 4, 5, 3, 5, 6},
		"array real skew-symmetric\n3 3\n1\n2\n3":                 {0, -1, -2, 1, 0, -3, 2, 3, 0},
		"array real skew-symmetric\n1 1":                          {0},
		"coordinate integer general\n1 2 3\n1 2 5\n1 1 7\n1 2 -1": {7, 4},
		"coordinate real symmetric\n2 2 2\n1 1 3\n2 1 4":          {3, 4, 4, 0},
		"coordinate real symmetric\n2 2 1\n1 2 4":                 {0, 4, 4, 0},
		"coordinate real skew-symmetric\n2 2 2\n2 1 4\n1 1 0":     {0, -4, 4, 0},
		"coordinate pattern general\n2 2 2\n1 2\n2 2":             {0, 1, 0, 1},
		"coordinate pattern symmetric\n2 2 2\n2 1\n2 2":           {0, 1, 1, 1},
		"array real general\n4 1\n.5\n+2.\n1.5-300\n1e-999":       {0.5, 2, 1.5e-300, 0},
	} {
		if got, err := read(banner + text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	const plain = coordinate + "% a comment\n2 2 2\n1 2 1.5e+03\n2 1 -2\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	change := func(from, to string) string { return strings.ReplaceAll(plain, from, to) }
	for _, text := range []string{
		plain, utf16, "\ufeff" + plain, "\n  " + plain, plain[1:],
		strings.ToUpper(plain), strings.ToLower(plain), strings.TrimSpace(plain),
		change("\n", "\r\n"), change("\n", "\r"), change("\n", " \n\n%\n \t\n"), change(" ", "\t"),
		change("e+", "D+"), change("e+", "d"), change("comment", "comm\xe9nt"), change("-2", "-2 % why"),
		change("1 2 ", "1.0 2.000e+00 "),
	} {
		if got, err := read(text); err != nil || !slices.Equal(got, []complex128{0, 1500, -2, 0}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestErrorsNameFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "a.mtx: the file is empty",
		"1,2\n3,4\n":                          "a.mtx, line 1: not a Matrix Market file",
		banner + "array real\n":               "line 1: the banner must have five words",
		banner + "array pattern general\n":    "line 1: an array cannot be a pattern",
		banner + "dense real general\n":       `line 1: the format is "dense"`,
		banner + "array real upper\n":         `line 1: the symmetry is "upper"`,
		banner + "array real symmetric\n2 3":  "line 2: the matrix is declared symmetric, but is not square",
		coordinate + "%\n":                    "line 2: the file is truncated",
		coordinate + "2 2\n":                  `line 2: expected "rows columns entries"`,
		coordinate + "-2 2 0\n":               `line 2: the size "-2"`,
		coordinate + "1e30 2 0\n":             `line 2: the size "1e30"`,
		coordinate + "2 2 2\n1 1 1\n":         "line 3: the file is truncated: it ends after 1 of 2 entries",
		coordinate + "2 2 2\n1 1 1\n2 2":      "line 4: the file is truncated",
		coordinate + "2 2 2\n1 1\n2 2 1":      `line 3: expected "row column value", with spaces between, and found "1 1"`,
		coordinate + "2 2 1\n1 1 1 0\n":       `line 3: expected "row column value"`,
		coordinate + "2 2 1\n1 1 1\n2 2 1\n":  "line 4: too many entries",
		coordinate + "2 2 1\r\n\r\n0 1 1\r\n": `line 4: the row index "0" is out of range`,
		coordinate + "2 2 1\n1 3 1\n":         `line 3: the column index "3" is out of range`,
		coordinate + "2 2 1\n1.5 1 1\n":       `line 3: the row index "1.5"`,
		array + "1 1\nnan\n":                  "line 3: the value is NaN",
		array + "1 1\n-Inf\n":                 `line 3: the value "-Inf" is infinite`,
		array + "1 1\n1D999\n":                `line 3: the value "1D999" is infinite`,
		array + "1 1\n1,5\n":                  `line 3: the value "1,5" is not a number`,
		array + "1 1\n1_0\n":                  `line 3: the value "1_0" is not a number`,
		array + "2 2\n1 2\n3 4\n":             "line 3: expected one value a line",

		banner + "coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1":     "line 4: a symmetric file stores one triangle",
		banner + "array complex general\n2 1\n1\n2":                   `line 3: expected "real imaginary"`,
		banner + "array complex general\n2 1\n1 2\n3":                 "line 4: the file is truncated",
		banner + "array complex general\n1 1\n1 nan":                  "line 3: the value is NaN",
		banner + "coordinate complex general\n2 2 2\n1 1 1+2i\n2 2 1": `line 3: expected "row column real imaginary"`,
		banner + "coordinate complex hermitian\n1 1 1\n1 1 1 2":       "line 3: a hermitian matrix has only real numbers",
		banner + "coordinate real skew-symmetric\n2 2 1\n1 1 1":       "line 3: a skew-symmetric matrix has only zeros",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	_, err := NewReader(strings.NewReader(array+strings.Repeat("1", maxLineBytes)), "a.mtx")
	if err == nil || !strings.Contains(err.Error(), "line 2: the line is longer") {
		t.Errorf("a line without end: %v", err)
	}
}

func TestWriterKeepsEveryBit(t *testing.T) {
	want := []complex128{0.1, -1.0 / 3, 1i / 3, 1 + 0x1p-52, math.MaxFloat64, math.SmallestNonzeroFloat64}
	var file strings.Builder
	if err := WriteArray(&file, want, 1); err != nil {
		t.Fatal(err)
	}
	if got, err := read(file.String()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzEntriesAreFiniteAndInRange(f *testing.F) {
	f.Add(coordinate + "2 2 2\n1 2 1.5D+03\n2 1 -2\n")
	f.Add(banner + "coordinate complex hermitian\n2 2 1\n1 2 2 3")
	f.Add(banner + "array real skew-symmetric\n3 3\n1\n2\n3")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := NewReader(strings.NewReader(text), "a.mtx")
		if err != nil {
			return
		}
		_ = r.Read(func(row, col int, value complex128) error { // most texts are refused
			if rows, cols := r.Size(); min(row, col) < 0 || int64(row) >= rows || int64(col) >= cols || cmplx.IsNaN(value) || cmplx.IsInf(value) {
				t.Fatalf("%v at (%d, %d) in a matrix of %d × %d", value, row, col, rows, cols)
			}
			return nil
		})
	})
}

func FuzzWrittenValuesComeBack(f *testing.F) {
	f.Add(0.1)
	f.Add(-math.SmallestNonzeroFloat64)
	f.Add(math.Inf(1))
	f.Fuzz(func(t *testing.T, v float64) {
		var file strings.Builder
		if err := WriteArray(&file, []float64{v}, 1); err != nil {
			t.Fatal(err)
		}
		got, err := read(file.String())
		if finite := !math.IsNaN(v) && !math.IsInf(v, 0); finite != (err == nil) || finite && got[0] != complex(v, 0) {
			t.Errorf("%v comes back as %v (%v)", v, got, err)
		}
	})
}
