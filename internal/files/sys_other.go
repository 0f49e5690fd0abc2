//go:build !unix

package files

import (
	"errors"
	"io/fs"
	"os"
)

// NoFollow is no flag, as this system has none that keeps an open from following a link.
const NoFollow = 0

// Open fails, as no path names a descriptor on this system.
func (Descriptor) Open(string) (*os.File, error) { return nil, errors.ErrUnsupported }

// ownerOf returns what [os.Geteuid] does here, so every file counts as the user's own.
func ownerOf(fs.FileInfo) (uid, gid int) { return -1, -1 }
