//go:build !linux

package machine

import (
	"errors"
	"io/fs"
)

// Other systems have no cgroups, and their limits on address space are not followed.

func processLimits() []limit          { return nil }
func readProcessSize() processSize    { return processSize{} }
func inode(fs.FS, string) uint64      { return 0 }
func bindName(string) (func(), error) { return nil, errors.ErrUnsupported }
