package spool

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect demands that the spool has want.
func expect(t *testing.T, s *Spool, want record) {
	t.Helper()
	head, body, next, err := s.Read(want.at)
	check(t, err)
	if !bytes.Equal(head, want.head) || !bytes.Equal(body, want.body) || next != want.end() {
		t.Fatalf("the record at %d is not what was appended", want.at)
	}
}

func TestAgreesWithASlice(t *testing.T) {
	for _, memory := range []int64{0, 100, 50_000, 1 << 30} {
		source := rand.NewChaCha8([32]byte{byte(memory)})
		rng := rand.New(source)
		random := func(most int) []byte {
			b := make([]byte, rng.IntN(most+1))
			_, _ = source.Read(b) // it never fails
			return b
		}
		s := New(t.TempDir(), memory)
		s.disk.segmentBytes = 200_000
		var model []record
		for range 4000 {
			switch op := rng.IntN(200); {
			case op < 100 || len(model) == 0:
				r := record{s.End(), random(20), random([]int{0, 8, 8, 300, 300, 2 * bufferBytes}[rng.IntN(6)])}
				check(t, s.Append(r.head, r.body))
				model = append(model, r)
			case op < 199:
				expect(t, s, model[rng.IntN(len(model))])
			default:
				last := rng.IntN(len(model))
				s.Trim(model[last].end())
				if _, _, _, err := s.Read(model[last].at); err == nil {
					t.Fatal("read a record that was trimmed")
				}
				model = model[last+1:]
				if d := s.disk.segments; len(d) > 0 && d[0].end <= s.start {
					t.Fatal("a file with nothing left in it was kept")
				}
			}
			if len(s.recent) > 0 && int64(s.End()-s.recent[0].at) > memory {
				t.Fatalf("%d bytes are in memory, and the limit is %d", s.End()-s.recent[0].at, memory)
			}
		}
		if _, _, _, err := s.Read(s.End()); err == nil {
			t.Error("read a record at the end")
		}
		if s.Close(); len(s.disk.segments) > 0 {
			t.Error("files are open after Close")
		}
	}
}

func TestFailedAppendChangesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	s := New(dir, 1000)
	defer s.Close()
	small := record{0, []byte("head"), []byte("body")}
	check(t, s.Append(small.head, small.body)) // needs no folder
	large := record{s.End(), nil, make([]byte, 2000)}
	if err := s.Append(nil, large.body); err == nil || !strings.Contains(err.Error(), dir) || !strings.Contains(err.Error(), "TMPDIR") {
		t.Fatalf("got %v, want an error with the folder and advice", err)
	}
	expect(t, s, small)

	check(t, os.Mkdir(dir, 0o700))
	check(t, s.Append(nil, large.body))
	expect(t, s, small)
	expect(t, s, large)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 && runtime.GOOS != "windows" {
		t.Errorf("a kill would leave %v behind", entries)
	}
}

func TestDamageOnDiskIsNoticed(t *testing.T) {
	for _, offset := range []int64{0, 3, 7, 8, overheadBytes, overheadBytes + 5} {
		s := New(t.TempDir(), 0)
		check(t, s.Append([]byte("head"), []byte("body")))
		_, err := s.disk.segments[0].file.WriteAt([]byte{0xff}, offset)
		check(t, err)
		if _, _, _, err := s.Read(0); err == nil {
			t.Errorf("byte %d was changed unnoticed", offset)
		}
		s.Close()
	}
}

func TestAHugeSpoolHasFewFiles(t *testing.T) {
	s := New(t.TempDir(), 0)
	defer s.Close()
	s.disk.segmentBytes = 1
	for range 10_000 {
		check(t, s.Append(nil, nil))
	}
	if n := len(s.disk.segments); n > 150 {
		t.Errorf("10,000 times the smallest segment takes %d files", n)
	}
}
