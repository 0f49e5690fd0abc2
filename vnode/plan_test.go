package vnode

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// Givers take turns at random, and some act at once on the same shares.
func TestMovesLeadToEqualShares(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		shares := make([]share, 1+random.IntN(8))
		var total, staying uint64
		for i := range shares {
			shares[i] = share{ID(i), random.Uint64N(1 << random.IntN(59)), i > 0 && random.IntN(3) == 0}
			if total += shares[i].ids; !shares[i].leaving {
				staying++
			}
		}
		gave, took := map[ID]bool{}, map[ID]bool{}
		for due := true; due; {
			due = false
			seen := slices.Clone(shares)
			for giver := range ID(len(shares)) {
				taker, count := nextMove(giver, seen)
				if due = due || count > 0; count > 0 && random.IntN(2) == 0 {
					shares[giver].ids -= count
					shares[taker].ids += count
					gave[giver], took[taker] = true, true
				}
			}
		}
		for _, s := range shares {
			if s.leaving && s.ids > 0 || !s.leaving && s.ids-total/staying > 1 || gave[s.process] && took[s.process] {
				t.Fatalf("seed %d: the shares end as %v; %v gave, and %v took", seed, shares, gave, took)
			}
		}
	}
}
