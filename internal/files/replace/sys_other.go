//go:build !unix

package replace

import (
	"errors"
	"io/fs"
	"os"
)

// Open fails, as no path names a descriptor on this system.
func (Descriptor) Open(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func ownerOf(fs.FileInfo) (uid, gid int) { return 0, 0 }
