package record

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

func TestAChattyOutputKeepsItsEndAndSparesTheOther(t *testing.T) {
	var l Log
	l.Write(false, []byte("the result\n"))
	line := bytes.Repeat([]byte("x"), 1000)
	const lines = 3 * logBytes / 1000
	for range lines {
		l.Write(true, line)
	}
	entries := l.Since(0)
	if string(entries[0].Text) != "the result\n" {
		t.Errorf("the log begins with %+v", entries[0])
	}
	kept := int64(len(entries)-1) * 1000
	if kept > logBytes || kept < logBytes*9/10 || entries[1].Offset+kept != lines*1000 || l.Written(true) != lines*1000 {
		t.Errorf("it keeps %d bytes from offset %d, of %d", kept, entries[1].Offset, l.Written(true))
	}
}

// inPieces passes text through a filter as a pipe might cut it up.
func inPieces(rng *rand.Rand, r *Repeats, text string) string {
	var news []byte
	for offset := 0; offset < len(text); {
		end := offset + 1 + rng.IntN(min(len(text)-offset, 1+len(text)/3))
		news = append(news, r.Filter(int64(offset), []byte(text[offset:end]))...)
		offset = end
	}
	return string(append(news, r.Flush()...))
}

func TestAnOutputThatIsCutOffAndRepeatedAppearsOnce(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var whole string
		for range 1 + rng.IntN(12) {
			whole += []string{"a\n", "a\n", "ab\n", "\n", "step 1\n", "dots", "."}[rng.IntN(7)]
		}
		var l Log
		for _, reach := range []int{rng.IntN(len(whole) + 1), len(whole)} {
			l.Write(false, []byte(inPieces(rng, l.Repeats(false), whole[:reach])))
		}
		if got := string(l.stdout.text()); got != whole {
			t.Fatalf("seed %d: the log has %q, want %q", seed, got, whole)
		}
	}
}

func TestALineThatDiffersIsPrintedWhole(t *testing.T) {
	var l Log
	l.Write(false, []byte("start\ntook 1.5 s\nsum = 1"))
	got := inPieces(rand.New(rand.NewPCG(1, 0)), l.Repeats(false), "start\ntook 12.25 s\nsum = 17\n")
	if want := "\ntook 12.25 s\nsum = 17\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRepeatsOfAnOutputWhoseBeginningIsGone(t *testing.T) {
	var l Log
	whole := numbered(2 * logBytes)
	for line := range strings.Lines(whole) {
		l.Write(false, []byte(line))
	}
	rng := rand.New(rand.NewPCG(1, 0))
	if got := inPieces(rng, l.Repeats(false), whole+"done\n"); got != "done\n" {
		t.Errorf("the same output again gave %d bytes", len(got))
	}
	if got := inPieces(rng, l.Repeats(false), "it failed\n"); got != "it failed\n" {
		t.Errorf("a shorter output gave %q", got)
	}

	stored, err := DecodeLog(l.Encode())
	if err != nil {
		t.Fatal(err)
	}
	results := strings.ReplaceAll(whole, "x", "y")[:logBytes*3/2]
	if got := inPieces(rng, stored.Repeats(false), results); !strings.HasSuffix(results, got) || len(got) < logBytes {
		t.Errorf("of another output, of %d bytes, it let %d through", len(results), len(got))
	}
}

// numbered returns an output of lines that all differ, and that has at least so many bytes.
func numbered(length int) string {
	var lines strings.Builder
	for i := 0; lines.Len() < length; i++ {
		fmt.Fprintf(&lines, "%d %s\n", i, strings.Repeat("x", 500))
	}
	return lines.String()
}

func TestTheLogKeepsTheEndOfARunWhoseFirstLineDiffers(t *testing.T) {
	for _, length := range []int{logBytes * 3 / 2, logBytes * 5 / 2} {
		var l Log
		l.Write(false, []byte("began at 10:00\n"+numbered(length)))
		again, repeats := []byte("began at 10:05\n"+numbered(length+50_000)), l.Repeats(false)
		for offset := 0; offset < len(again); offset += 4096 {
			l.Write(false, repeats.Filter(int64(offset), again[offset:min(offset+4096, len(again))]))
		}
		if kept := l.stdout.text(); !bytes.HasSuffix(again, kept) || len(kept) < logBytes*9/10 {
			t.Errorf("of %d bytes it keeps %d, which are too few or not the last", len(again), len(kept))
		}
	}
}

func TestAFollowerSeesNothingTwiceFromALogThatBeginsEarlier(t *testing.T) {
	whole := []byte(numbered(2 * logBytes))
	var shown Log
	shown.Write(false, whole)
	const from = logBytes / 2
	if news := shown.Repeats(false).Filter(from, whole[from:]); len(news) > 0 {
		t.Errorf("%d bytes are shown again", len(news))
	}
}

func TestTheOrderOfVersions(t *testing.T) {
	early, late := time.Unix(100, 0), time.Unix(200, 0)
	rising := []Record{
		{},
		{Term: Term{1, peer.ID{9}}, Revision: 1},
		{Term: Term{1, peer.ID{9}}, Revision: 7, Outcome: &Outcome{Code: 1}},
		{Term: Term{2, peer.ID{1}}, Revision: 3},
		{Term: Term{2, peer.ID{2}}, Revision: 2},
		{Term: Term{Epoch: 1}, Outcome: &Outcome{Code: 1, Canceled: true, Ended: early}},
		{Term: Term{Epoch: 3}, Outcome: &Outcome{Ended: late}},
		{Term: Term{Epoch: 1}, Outcome: &Outcome{Ended: early}},
		{Term: Term{Epoch: 1}, Outcome: &Outcome{Ended: late}, Delivery: AtHome},
		{Term: Term{Epoch: 1}, Outcome: &Outcome{Ended: late}, Delivery: Fetched},
	}
	for i, a := range rising {
		for j, b := range rising {
			if got := a.Version().After(b.Version()); got != (i > j) {
				t.Errorf("record %d after record %d: %t", i, j, got)
			}
		}
	}
}

func FuzzDecodeLog(f *testing.F) {
	var l Log
	l.Write(false, []byte("out\n"))
	l.Write(true, []byte("err"))
	f.Add(l.Encode())
	f.Add([]byte(`[{"revision":2,"offset":-5,"text":"YQo="},{"revision":1,"offset":9223372036854775807}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := DecodeLog(data)
		if err != nil {
			return
		}
		l.Repeats(false).Filter(0, data)
		entries := l.Since(0)
		again, err := DecodeLog(l.Encode())
		distinct := len(slices.CompactFunc(slices.Clone(entries), func(a, b Entry) bool { return a.Revision == b.Revision })) == len(entries)
		if err != nil || distinct && !reflect.DeepEqual(again.Since(0), entries) {
			t.Errorf("%+v came back as %+v, %v", entries, again.Since(0), err)
		}
	})
}
