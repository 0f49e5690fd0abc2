package child

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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

func TestEachDrawingOfAProgressBarIsALineAtOnce(t *testing.T) {
	for in, want := range map[string]string{
		"1%\r2%\r":                "a: 1%\na: 2%\n",
		"\r1%\r2%":                "a: 1%\na: 2%\n",
		"1%\r2%\ndone\nheld back": "a: 1%\na: 2%\na: done\n",
		"x\r\n\r\n\ny\r\r\n":      "a: x\na: \na: \na: y\n",
	} {
		for _, size := range []int{1, len(in)} {
			synctest.Test(t, func(t *testing.T) {
				var got strings.Builder
				lines := NewLines(&got, "a: ")
				for piece := range slices.Chunk([]byte(in), size) {
					_, _ = lines.Write(piece) // a Builder takes everything
				}
				time.Sleep(drawPause)
				if synctest.Wait(); got.String() != want {
					t.Errorf("%q in pieces of %d: got %q, want %q", in, size, got.String(), want)
				}
			})
		}
	}
}

func TestANewlineAfterAPauseOnlyEndsTheBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got strings.Builder
		lines := NewLines(&got, "")
		fmt.Fprint(lines, "\r100%")
		time.Sleep(2 * drawPause)
		fmt.Fprint(lines, "\n")
		if err := lines.Close(); err != nil || got.String() != "100%\n" {
			t.Errorf("got %q, %v", got.String(), err)
		}
	})
}
