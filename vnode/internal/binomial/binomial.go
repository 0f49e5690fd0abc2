// Package binomial has the tree in whose order cells and ranks combine the values of a reduction.
//
// A member's parent is its number without the lowest set bit. So each subtree is a run of
// members, combined from left to right, and the order depends only on how many there are.
package binomial

import "iter"

// Parent returns 0 for member 0.
func Parent(member int) int { return member & (member - 1) }

// Children yields those of a member in the order of combining, the smallest subtree first.
func Children(member, size int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for bit := 1; member&bit == 0 && member+bit < size && yield(member+bit); bit <<= 1 {
		}
	}
}

// Fold combines the values of a member's whole subtree, in one place. It asks for them in
// the members' order. combine may change left, and return it.
func Fold[T any](member, size int, value func(member int) T, combine func(left, right T) T) T {
	sum := value(member)
	for child := range Children(member, size) {
		sum = combine(sum, Fold(child, size, value, combine))
	}
	return sum
}
