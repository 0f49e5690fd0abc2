package child

import (
	"slices"
	"strings"
	"testing"
)

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestLinesAreWholeHoweverTheyAreWritten(t *testing.T) {
	full, almost := strings.Repeat("x", maxLine), strings.Repeat("y", maxLine-1)
	in := "one\n\n" + full + "\n" + full + full + "z\n" + almost + "é\nlast"
	want := "a: one\na: \na: " + full + "\na: " + full + "\na: " + full + "\na: z\na: " + almost + "\na: é\na: last\n"
	for _, size := range []int{1, 7, maxLine, len(in)} {
		var got strings.Builder
		lines := NewLines(writerFunc(func(p []byte) {
			if p[len(p)-1] != '\n' {
				t.Errorf("pieces of %d: a write ends within a line", size)
			}
			got.Write(p)
		}), "a: ")
		for piece := range slices.Chunk([]byte(in), size) {
			if _, err := lines.Write(piece); err != nil || len(lines.partial) > maxLine {
				t.Fatalf("pieces of %d: %d bytes are held back: %v", size, len(lines.partial), err)
			}
		}
		if err := lines.Close(); err != nil || got.String() != want {
			t.Errorf("pieces of %d: got %d bytes that are not the %d wanted: %v", size, got.Len(), len(want), err)
		}
	}
}
