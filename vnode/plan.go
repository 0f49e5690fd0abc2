package vnode

import "slices"

// share is what one process of a [Spread] holds.
type share struct {
	process ID
	ids     uint64 // how many
	leaving bool
}

// nextMove says to whom self should give how many IDs, so that the processes that stay
// come to equal shares. The count is 0 if it has none to spare, or nobody stays.
//
// Every process works out the same list of moves from the same shares, which are
// oldest first: the surpluses, in order, fill the deficits, in order. So givers that
// act at once do not all pick the same taker, and no ID moves that could stay.
func nextMove(self ID, shares []share) (taker ID, count uint64) {
	var total, staying uint64
	for _, s := range shares {
		if total += s.ids; !s.leaving {
			staying++
		}
	}
	if staying == 0 {
		return 0, 0
	}
	surplus := make([]int64, len(shares)) // negative for a deficit
	odd := total % staying                // so many get one more
	for i, s := range shares {
		if surplus[i] = int64(s.ids); !s.leaving {
			extra := min(odd, 1)
			surplus[i] -= int64(total/staying + extra)
			odd -= extra
		}
	}
	own := slices.IndexFunc(shares, func(s share) bool { return s.process == self })
	if own < 0 || surplus[own] <= 0 {
		return 0, 0
	}
	var ahead int64 // what the older givers have to place
	for _, n := range surplus[:own] {
		ahead += max(n, 0)
	}
	for i, n := range surplus {
		if ahead += min(n, 0); ahead < 0 {
			return shares[i].process, uint64(min(-ahead, surplus[own]))
		}
	}
	panic("vnode: the surpluses exceed the deficits")
}
