package lu

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func npyFile(shape string, byColumns bool, values []float64) string {
	order := map[bool]string{false: "False", true: "True"}[byColumns]
	return fmt.Sprintf("\x93NUMPY\x01\x00\x76\x00%-117s\n%s",
		fmt.Sprintf("{'descr': '<f8', 'fortran_order': %s, 'shape': (%s), }", order, shape), bytesOf(values))
}

func npyMatrix(a mat.Matrix, byColumns bool) string {
	rows, cols := a.Dims()
	if byColumns {
		a = a.T()
	}
	return npyFile(fmt.Sprintf("%d, %d", rows, cols), byColumns, mat.DenseCopyOf(a).RawMatrix().Data)
}

func gzipped(text string) string {
	var b strings.Builder
	w, _ := gzip.NewWriterLevel(&b, gzip.HuffmanOnly)
	_, _ = io.WriteString(w, text) // a builder takes everything
	w.Close()
	return b.String()
}

// bzipped is the matrix [4], with SciPy's field unsigned-integer.
const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x6f\x5e\xec\xf8\x00\x00\x04\x5d\x80\x00\x10\x42\x02\x24\x00\x00\x02\x26" +
	"\xaf\x1e\x60\x20\x00\x48\x6a\x8f\x49\xe2\x6a\x7a\x9a\x1a\x7e\x92\x10\x98\x81\xa0\xd0\x19\x70\xc2\xb2\x74\xf1\x8e" +
	"\x6c\x1f\x87\xe9\x7e\x4b\x78\x67\x21\x0d\xd4\xd1\x8d\xa9\xa1\xf5\x74\x0d\x21\xc4\xa4\x08\x29\x20\x27\x17\x72\x45" +
	"\x38\x50\x90\x6f\x5e\xec\xf8"

func TestEveryFormatGivesTheSameBits(t *testing.T) {
	// The larger take two slabs, which end within a tile.
	for _, c := range []struct{ n, nrhs, block, classes int }{{1, 1, 0, 0}, {23, 9, 4, 3}, {400, 2, 50, 3}, {9, 15_000, 0, 0}} {
		a, b := randomMatrix(1, c.n, c.n), randomMatrix(2, c.n, c.nrhs)
		cfg := Config{N: c.n, Seed: 1, RHS: writeArray(t, b), Block: c.block, RowClasses: c.classes}
		want := solve(t, &shuffler{orderly: true}, cfg).Digest
		for i, pack := range []func(string) string{strings.Clone, gzipped} {
			cfg.N, cfg.Matrix, cfg.RHS = 0, writeFile(t, "a", pack(npyMatrix(a, i == 0))), writeFile(t, "b", pack(npyMatrix(b, i == 1)))
			if got := solve(t, &shuffler{orderly: true}, cfg).Digest; got != want {
				t.Errorf("%+v, form %d: another digest", c, i)
			}
		}
	}
}

func TestContentsDecideTheFormat(t *testing.T) {
	text, binary := array+"1 1\n4\n", npyFile("1, 1", false, []float64{4})
	b := writeFile(t, "b.mtx", array+"1 1\n2\n")
	piped, end := pipe(t, gzipped(binary))
	end.Close()
	for _, path := range []string{writeFile(t, "a.npy", text), writeFile(t, "a.mtx", binary), writeFile(t, "a", gzipped("\ufeff"+text)), writeFile(t, "a", bzipped), piped} {
		if x := solve(t, &shuffler{}, Config{Matrix: path, RHS: b}).X; x[0] != 0.5 {
			t.Errorf("%s: x is %v", path, x)
		}
	}
}

func TestBadFiles(t *testing.T) {
	good := npyFile("2, 2", false, []float64{1, 2, 3, 4})
	packed, text := gzipped(good), gzipped(coordinate+"1 1 1\n1 1 12345\n")
	for _, test := range []struct {
		contents string
		early    bool // Check finds it
		want     string
	}{
		{"", true, "the file is empty"},
		{string(bytesOf([]float64{1, 2, 3, 4})), true, "not a .npy file"},
		{"\xfd7zXZ\x00 and so on", true, "compressed with xz"},
		{"PK\x03\x04 and so on", true, ".npz"},
		{good[:len(good)-1], true, "truncated: it ends after 3 of 2 × 2 values"},
		{good + good, true, "save one array to a file"},
		{npyFile("1,", false, []float64{1}), true, "not square: it is a vector of 1"},
		{npyFile("0, 0", false, nil), true, "the matrix is empty"},
		{gzipped(npyFile("4000000000, 4000000000", false, nil)), true, "not enough memory"},
		{npyFile("1, 1", false, []float64{math.NaN()}), false, "[0, 0] is NaN"},
		{gzipped(good[:len(good)-1]), false, "truncated"},
		{packed[:5], true, "truncated"},
		{packed[:len(packed)-2], false, "truncated"},
		{packed[:len(packed)-1] + "\x01", false, "gzip: invalid checksum"},
		{bzipped[:20], true, "truncated"},
		{bzipped[:len(bzipped)-2], false, "truncated"},
		{bzipped[:len(bzipped)-2] + "\x01\x00", false, "bzip2 data invalid"},
		{text[:len(text)-2], false, "truncated"},
		{text[:len(text)-1] + "\x01", false, "gzip: invalid checksum"},
	} {
		cfg := Config{Matrix: writeFile(t, "a.npy", test.contents)}
		if err := cfg.Check(); test.early && err == nil {
			t.Errorf("%s: Check found nothing", test.want)
		}
		if _, err := Solve(t.Context(), &shuffler{}, cfg); err == nil || !strings.Contains(err.Error(), "a.npy: ") || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
