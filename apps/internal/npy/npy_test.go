package npy

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// The files of NumPy itself are in the tests of package e2e.
func file(major byte, header, values string) string {
	length := le.AppendUint32(nil, uint32(len(header)))
	return Magic + string([]byte{major, 0}) + string(length[:2*min(major, 2)]) + header + values
}

func array(descr, shape, values string) string {
	return file(1, fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': (%s), }\n", descr, shape), values)
}

func readAll(text string) (Header, []float64, error) {
	r, err := NewReader(iotest.HalfReader(strings.NewReader(text)), "a.npy")
	if err != nil {
		return Header{}, nil, err
	}
	// More than this is sure to be missing.
	values := make([]float64, min(r.count(), int64(len(text))))
	return r.Header, values, r.Read(values)
}

func TestEveryTypeInBothByteOrders(t *testing.T) {
	for _, c := range []struct {
		code, bigEndian string
		want            float64
	}{
		{"f8", "\xc0\x04\x00\x00\x00\x00\x00\x00", -2.5},
		{"f4", "\x3d\xcc\xcc\xcd", float64(float32(0.1))},
		{"f2", "\xc1\x00", -2.5},
		{"f2", "\x7b\xff", 65504},
		{"f2", "\x00\x03", 3 * 0x1p-24},
		{"i8", "\xff\xff\xff\x00\x00\x00\x00\x00", -(1 << 40)},
		{"i4", "\xff\xff\xff\xfe", -2},
		{"i2", "\x80\x00", -32768},
		{"i1", "\xfd", -3},
		{"u8", "\x80\x00\x00\x00\x00\x00\x00\x00", 1 << 63},
		{"u4", "\xff\xff\xff\xfe", 1<<32 - 2},
		{"u2", "\x80\x01", 32769},
		{"u1", "\xfd", 253},
		{"b1", "\x02", 1},
	} {
		little := []byte(c.bigEndian)
		slices.Reverse(little)
		for order, value := range map[string]string{">": c.bigEndian, "<": string(little)} {
			_, got, err := readAll(array("'"+order+c.code+"'", "2,", value+value))
			if err != nil || !slices.Equal(got, []float64{c.want, c.want}) {
				t.Errorf("%s%s: got %v, %v; want %v", order, c.code, got, err, c.want)
			}
		}
	}
}

func TestComplexValuesComeAsTheirParts(t *testing.T) {
	var written strings.Builder
	if err := Write(&written, []complex128{-2.5 + 1i}, 1, true); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{written.String(), array("'>c8'", "1,", "\xc0\x20\x00\x00\x3f\x80\x00\x00")} {
		if h, got, err := readAll(text); err != nil || !h.Complex() || h.Rows != 1 || !slices.Equal(got, []float64{-2.5, 1}) {
			t.Errorf("%q: got %+v, %v, %v", text, h, got, err)
		}
	}
}

func TestHeadersOfOtherWriters(t *testing.T) {
	for _, header := range []string{
		`{'descr': '|u1', 'fortran_order': True, 'shape': (2L, 3L), }   ` + "\n",
		`{"shape":(2,3,),"fortran_order":True,"descr":"u1"}`,
	} {
		for major := byte(1); major <= 3; major++ {
			h, got, err := readAll(file(major, header, "\x01\x02\x03\x04\x05\x06"))
			if err != nil || h.Rows != 2 || h.Cols != 3 || !h.ByColumns || h.Vector || got[5] != 6 {
				t.Errorf("version %d, %s: got %+v, %v, %v", major, header, h, got, err)
			}
		}
	}
}

var badFiles = map[string]string{
	"1.5 2.5\n3.5 4.5\n":                                 "not a .npy file",
	file(4, "{}", ""):                                    "version 4.0",
	Magic + "\x02\x00\x00\x00\x00\x7f":                   "claims to have",
	file(1, "{'descr': '<f8'}", ""):                      "header is damaged",
	array("'<f8'", "-1, 2", ""):                          "header is damaged",
	array("'<f8'", "99999999999999999999,", ""):          "header is damaged",
	array("'<f8'", "", ""):                               "0 dimensions",
	array("'<f8'", "2, 3, 4", ""):                        "3 dimensions, with the shape (2, 3, 4)",
	array("'<c32'", "1,", ""):                            "complex long doubles",
	array("'<c8'", "2,", "123456789012"):                 "it ends after 1 of 2 × 1 values",
	array("'>c8'", "2,", "123456789012\x7f\xc0\x00\x00"): "at [1] is NaN",
	array("'|O'", "", ""):                                "Python objects",
	array("'<f16'", "1,", ""):                            "long doubles",
	array("'<U3'", "1,", ""):                             `dtype "<U3"`,
	array("''", "1,", ""):                                `dtype ""`,
	array("[('shape', '<f8')]", "1,", ""):                "structured",
	array("'<i2'", "2, 2", "1234567"):                    "truncated: it ends after 3 of 2 × 2 values",
	array("'<f8'", "4294967296, 4294967296", ""):         "truncated",
	array("'|i1'", "2,", "123"):                          "goes on after its 2 × 1 values",
	array("'>f2'", "2,", "\x00\x00\xfc\x00"):             "at [1] is -Inf",
	array("'>f2'", "1, 2", "\x00\x00\x7e\x00"):           "at [0, 1] is NaN",
	strings.Replace(array("'>f2'", "2, 2", "\x00\x00\x7e\x00\x00\x00\x00\x00"), "False", " True", 1): "at [1, 0] is NaN",
}

func TestBadFiles(t *testing.T) {
	for text, want := range badFiles {
		if _, _, err := readAll(text); err == nil || !strings.HasPrefix(err.Error(), "a.npy: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOnlyTheWholeFileHasTheRightLength(t *testing.T) {
	text := array("'<i4'", "1, 2", "12345678") + "more"
	for size := range len(text) + 1 {
		_, _, late := readAll(text[:size])
		r, early := NewReader(strings.NewReader(text[:size]), "a.npy")
		if early == nil {
			early = r.CheckLength(int64(size))
		}
		if (late == nil) != (size == len(text)-len("more")) || fmt.Sprint(early) != fmt.Sprint(late) {
			t.Errorf("%d bytes: reading gives %v, and the length %v", size, late, early)
		}
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	want := make([]float64, 3*chunkValues)
	for i := range want {
		want[i] = math.Sqrt(float64(i))
	}
	var vector, matrix bytes.Buffer
	if err := errors.Join(Write(&vector, want, 1, true), Write(&matrix, want, 3, false)); err != nil {
		t.Fatal(err)
	}
	for cols, text := range map[int64]string{1: vector.String(), 3: matrix.String()} {
		h, got, err := readAll(text)
		if err != nil || h.Cols != cols || h.Vector != (cols == 1) || h.ByColumns || h.length%alignment != 0 || !slices.Equal(got, want) {
			t.Errorf("%d columns: got %+v, %v", cols, h, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for text := range badFiles {
		f.Add(text)
	}
	f.Add(array("'>i2'", "1, 2", "1234"))
	f.Fuzz(func(t *testing.T, text string) {
		h, values, err := readAll(text)
		if err == nil && h.length+int64(len(values)*h.size) != int64(len(text)) {
			t.Fatalf("%d bytes gave %+v and %d values", len(text), h, len(values))
		}
	})
}
