//go:build !unix

package link

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
