package checkpoint

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type record struct {
	kind       Kind
	head, body []byte
}

var sample = []record{{1, []byte("a"), []byte("first")}, {2, nil, nil}, {1, []byte("b"), []byte("other")}}

func write(t testing.TB, to io.Writer, records ...record) {
	t.Helper()
	w := NewWriter(to)
	for _, r := range records {
		check(t, w.Write(r.kind, r.head, r.body))
	}
	check(t, w.Finish())
}

func encode(t testing.TB, records ...record) []byte {
	var b bytes.Buffer
	write(t, &b, records...)
	return b.Bytes()
}

func fileOf(data []byte) File { return memoryFile(data) }

// readAll returns the records of one kind, up to the first error.
func readAll(f File, k Kind) (records []record, err error) {
	for r := NewReader(f); ; {
		head, body, err := r.Next(k)
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return records, err
		}
		records = append(records, record{k, head, body})
	}
}

func ofKind(records []record, k Kind) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.kind != k })
}

func same(a, b []record) bool {
	return slices.EqualFunc(a, b, func(a, b record) bool { return bytes.Equal(a.head, b.head) && bytes.Equal(a.body, b.body) })
}

// Every later release must read these bytes.
func TestEachFormat(t *testing.T) {
	const records = "01010000000500000008fb982d616669727374cdad8773000000000000000000fe67739dfe67739d"
	golden := [version]string{"706878636b70740a010000001b06500e" + records, "706878636b70740a02000000228f726c" + records}
	if got, want := hex.EncodeToString(encode(t, sample[0])), golden[version-1]; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for i, text := range golden {
		data, err := hex.DecodeString(text)
		check(t, err)
		if got, err := readAll(fileOf(data), sample[0].kind); err != nil || !same(got, sample[:1]) {
			t.Errorf("format %d has %v (%v)", i+1, got, err)
		}
	}
}

// meteredFile counts the bytes that are read.
type meteredFile struct {
	File
	read int
}

func (f *meteredFile) ReadAt(p []byte, at int64) (int, error) {
	f.read += len(p)
	return f.File.ReadAt(p, at)
}

func TestEachStoreGivesBackEachKind(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	dir, _ := open(t, t.TempDir(), false)
	large := record{3, []byte("large"), bytes.Repeat([]byte("0123456"), 1<<18)}
	records := slices.Concat(sample, []record{large}, sample)
	for name, store := range map[string]Store{"folder": dir.Create, "scratch": Scratch, "memory": new(Memory).Create} {
		f := commit(t, store, records...)
		check(t, Verify(f))
		for k := Kind(1); k <= 4; k++ {
			metered := &meteredFile{File: f}
			if got, err := readAll(metered, k); err != nil || !same(got, ofKind(records, k)) {
				t.Errorf("%s, kind %d: %d records and %v", name, k, len(got), err)
			}
			if k != large.kind && metered.read > len(large.body)/4 {
				t.Errorf("%s: read %d bytes to skip a record", name, metered.read)
			}
		}
	}
}

func TestEveryDamageIsNoticed(t *testing.T) {
	sound := encode(t, sample...)
	damaged := [][]byte{append(slices.Clone(sound), 0)}
	for i := range sound {
		damaged = append(damaged, sound[:i])
		for bit := range 8 {
			flipped := slices.Clone(sound)
			flipped[i] ^= 1 << bit
			damaged = append(damaged, flipped)
		}
	}
	// Whole records in the wrong place.
	first := sound[prefaceBytes:][:headerBytes+len("afirst")+sumBytes]
	repeated := slices.Clone(sound)
	copy(repeated[prefaceBytes+len(first)+headerBytes+sumBytes:], first)
	damaged = append(damaged, repeated, slices.Concat(sound[:prefaceBytes], sound[prefaceBytes+len(first):]))

	for _, data := range damaged {
		if err := Verify(fileOf(data)); !errors.Is(err, ErrDamaged) {
			t.Fatalf("Verify(%x) = %v", data, err)
		}
		ones, err1 := readAll(fileOf(data), 1)
		_, err2 := readAll(fileOf(data), 2)
		if !errors.Is(errors.Join(err1, err2), ErrDamaged) || !same(ones, ofKind(sample, 1)[:len(ones)]) {
			t.Fatalf("reading %x gave %v, %v and %v", data, ones, err1, err2)
		}
	}
}

func TestAHeaderCannotAskForMoreThanTheFileHas(t *testing.T) {
	stored, _ := header{offset: int64(prefaceBytes), kind: 1, bodyBytes: 1 << 30}.encode()
	r := NewReader(fileOf(slices.Concat(preface(version), stored, make([]byte, 100))))
	if r.header(); !errors.Is(r.err, ErrDamaged) {
		t.Errorf("got %v before the body is allocated, want ErrDamaged", r.err)
	}
}

func TestTheEndCannotBeWrittenAsARecord(t *testing.T) {
	if NewWriter(io.Discard).Write(endKind, nil, nil) == nil {
		t.Error("kind 0 was accepted")
	}
}

// FuzzReader demands that Verify and the readers of all kinds agree.
func FuzzReader(f *testing.F) {
	f.Add(encode(f, sample...))
	f.Add(encode(f))
	f.Add(preface(version + 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		verdict := Verify(fileOf(data))
		if verdict != nil && !errors.Is(verdict, ErrDamaged) && !errors.Is(verdict, ErrVersion) {
			t.Fatalf("Verify gave %v", verdict)
		}
		var failure error
		for k := range Kind(255) {
			if k == 0 || slices.Contains(data, byte(k+1)) {
				_, err := readAll(fileOf(data), k+1)
				failure = errors.Join(failure, err)
			}
		}
		if (verdict == nil) != (failure == nil) {
			t.Fatalf("Verify gave %v, and reading gave %v", verdict, failure)
		}
	})
}

// FuzzVerify gets behind the checksums, which FuzzReader rarely does: it writes
// a header with a right sum and any lengths.
func FuzzVerify(f *testing.F) {
	sound := encode(f, sample...)
	f.Add(byte(1), uint32(1), uint32(5), sound[prefaceBytes+headerBytes:])
	f.Add(byte(0), uint32(1<<32-1), uint32(1<<32-1), []byte{})
	f.Fuzz(func(t *testing.T, kind byte, headBytes, bodyBytes uint32, rest []byte) {
		stored, _ := header{int64(prefaceBytes), Kind(kind), headBytes, bodyBytes}.encode()
		file := fileOf(slices.Concat(preface(version), stored, rest))
		_, readErr := readAll(file, Kind(kind))
		if err := Verify(file); err == nil && readErr != nil || err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("Verify gave %v, and reading gave %v", err, readErr)
		}
	})
}
