package cellexec

import (
	"encoding/hex"
	"hash/crc32"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var sampleInput = envelope{payload{from: cell.Driver, tag: -1, data: []byte("data")}, []target{{1, 9}, {3, 0}}}

func sampleInputHeads() []inputHead {
	return []inputHead{{1, sampleInput.digest()}, {1, sampleInput.checksum(crc32.Checksum(sampleInput.data, castagnoli))}}
}

// Every later release must match these bytes.
func TestBothDigestsOfAnInput(t *testing.T) {
	otherTag, otherData, otherCells := sampleInput, sampleInput, sampleInput
	otherTag.tag, otherData.data, otherCells.targets = 0, []byte("date"), sampleInput.targets[:1]
	for i, want := range []string{"0208a15824d1eb80ef4f4082925e0c56a5", "025c5691a4"} {
		h := sampleInputHeads()[i]
		if got := hex.EncodeToString(h.encode()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if !h.matches(&sampleInput) || h.matches(&otherTag) || h.matches(&otherData) || h.matches(&otherCells) {
			t.Errorf("%s does not match just its own input", want)
		}
	}
}

func TestOnlyAJobWithAFolderKeepsTrackOfEndlessInput(t *testing.T) {
	for _, durable := range []bool{true, false} {
		b, err := newBench(nil)
		must(t, err)
		d := b.driver
		d.cfg.Durable = durable
		for range spoolMemory / 32 {
			must(t, d.rememberInput(&envelope{targets: []target{{to: vnode.ID(1)}}}, 0))
		}
		if _, _, _, err := d.input.digests.Read(0); d.keepsHistory() != durable || (err == nil) != durable {
			t.Errorf("with a folder: %t; the history is lost for %v, and its first digest for %v", durable, d.historyLost, err)
		}
		d.Close()
	}
}
