package qsort

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func TestKeysAreSortedUnderChurn(t *testing.T) {
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Churn(1)
		for seed, n := range []int64{0, 1, 30001} {
			keys := make([]uint64, n)
			for i := range keys {
				keys[i] = key(uint64(seed), int64(i))
			}
			slices.Sort(keys)
			r, err := Keys(t.Context(), c, n, uint64(seed), cell.Options{MinNodes: 1})
			if err != nil || !r.Passed || r.N != n || r.Digest != fmt.Sprintf("%016x", summarize(keys).Hash) {
				t.Fatalf("%d keys gave %+v, %v", n, r, err)
			}
		}
		for _, n := range []int64{maxSize / keySize, math.MaxInt64} {
			if _, err := Keys(t.Context(), c, n, 0, cell.Options{MinNodes: 1}); !errors.Is(err, cell.ErrMemory) {
				t.Errorf("%d keys gave %v", n, err)
			}
		}
	})
}

func TestTheCheckOfKeysCanFail(t *testing.T) {
	for name, spoil := range map[string]func(*bucket, cell.Message){
		"a key changes": func(b *bucket, msg cell.Message) {
			if msg.Tag == tagSort && b.id == 1 {
				keys := b.output.AppendTo(nil, 0, b.output.Len())
				keys[0]++
				b.output.Rewind()
				_ = b.output.Append(keys) // into the memory that it has
			}
		},
		"a cell has other pivots": func(b *bucket, msg cell.Message) {
			if msg.Tag == tagSplit && b.id == 0 {
				b.backwards = true
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			celltest.Run(t, watched(spoil), func(t *testing.T, c *celltest.Cluster) {
				c.Join()
				if r, err := Keys(t.Context(), c, 10000, 1, noCheckpoints); err != nil || r.Passed {
					t.Errorf("got %+v, %v", r, err)
				}
			})
		})
	}
}

func TestWordsAgainstTheStandardLibrary(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		// Sparse masks make for duplicates and crowded bins.
		words, mask := make([]uint64, rng.IntN(1<<rng.IntN(14))), rng.Uint64()>>rng.IntN(64)<<rng.IntN(64)
		for i := range words {
			words[i] = ^(rng.Uint64() & mask >> rng.IntN(64))
		}
		want := slices.Sorted(slices.Values(words))
		for i, got := range rank(nil, words, want) {
			if below, _ := slices.BinarySearch(want, words[i]); int(got) != below {
				t.Fatalf("%x has the rank %d, want %d", words[i], got, below)
			}
		}
		if sortWords(words, make([]uint64, len(words))); !slices.Equal(words, want) {
			t.Fatalf("%d words with the mask %x are out of order", len(words), mask)
		}
	}
}
