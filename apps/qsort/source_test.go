package qsort

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fileWith(t *testing.T, content []byte) *os.File {
	path := filepath.Join(t.TempDir(), "in")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestInputsAreJoinedAtTheEndsOfLines(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := make([]byte, 2*smallInput)
	for i := range random {
		random[i] = "ab\n"[rng.IntN(3)]
	}
	for range 20 {
		var inputs []io.Reader
		var want []byte
		for range rng.IntN(6) {
			size := []int{0, 1, 5, smallInput, smallInput + 1}[rng.IntN(5)]
			content := random[rng.IntN(smallInput):][:size]
			if len(want) > 0 && !bytes.HasSuffix(want, newline) {
				want = append(want, '\n')
			}
			if want = append(want, content...); rng.IntN(2) == 0 {
				inputs = append(inputs, fileWith(t, content))
			} else {
				inputs = append(inputs, bytes.NewReader(content))
			}
		}
		s, err := openSource(t.Context(), inputs, false)
		if err != nil {
			t.Fatal(err)
		}
		for _, start := range []int{0, rng.IntN(len(want) + 1), len(want)} {
			got := make([]byte, len(want)+1)
			if n, err := s.ReadAt(got, int64(start)); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], want[start:]) || s.size != int64(len(want)) {
				t.Errorf("%d inputs of %d bytes gave %d from byte %d on, or wrong ones: %v", len(inputs), len(want), n, start, err)
			}
		}
		s.close()
	}
}

func TestAnInputThatShrinksIsNotFilledFromTheNext(t *testing.T) {
	first := fileWith(t, bytes.Repeat([]byte("a\n"), smallInput))
	s, err := openSource(t.Context(), []io.Reader{first, strings.NewReader("b\n")}, false)
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	if err := os.Truncate(first.Name(), 2*smallInput-2); err != nil {
		t.Fatal(err)
	}
	if err := readAt(s, make([]byte, 2*smallInput), 0); err == nil || !strings.Contains(err.Error(), "shorter") {
		t.Errorf("got %v, want a refusal", err)
	}
}
