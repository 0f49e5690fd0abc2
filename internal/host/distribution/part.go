package distribution

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/archive"
)

// partLife is how long an interrupted copy's part is worth keeping.
const partLife = 24 * time.Hour

// tempName matches the names of parts, of their locks, and of archives that have been unpacked.
// The 1 is their format.
var tempName = regexp.MustCompile(`^\.phx1-[0-9a-f]{16}(-[0-9a-f]{16}\.(part|tar)|\.lock)$`)

// tempPrefix begins the names of the files that this user keeps beside path. It has a
// fixed length, as the name of path may be the longest that there can be.
func tempPrefix(path string) string {
	sum := sha256.Sum256(fmt.Append(nil, os.Getuid(), "/", filepath.Base(path)))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".phx1-%x", sum[:8]))
}

// part is the start of a file that is on its way. It lies beside the file's place, so
// that a rename puts it there. Only the holder of that place's lock may open it.
type part struct {
	*checker
	file   *os.File
	target string
}

// openPart also returns the part opened for reading, which outlasts the commit.
func openPart(at place, m manifest) (p *part, reader *os.File, err error) {
	name := fmt.Sprintf("%s-%x.part", tempPrefix(at.anchor), m.Blob.Sum[:8])
	removeLeftovers(at.anchor, name)
	file, err := openOwn(name)
	if err != nil {
		return nil, nil, err
	}
	// Unlike os.Open, this lets Windows rename the file while it is open.
	if reader, err = os.OpenInRoot(filepath.Split(name)); errors.Is(err, fs.ErrPermission) {
		reader, err = os.Open(name) // the folder cannot be listed
	}
	p = &part{newChecker(m), file, at.blob}
	if err != nil {
		p.abandon(false)
		return nil, nil, err
	}
	return p, reader, nil
}

// openOwn opens an earlier part, or else a new one. In a folder that others can write,
// its name may be a trap, so what is not a file of this user's is replaced.
func openOwn(name string) (*os.File, error) {
	if file, err := os.OpenFile(name, os.O_RDWR|files.NoFollow, 0); err == nil {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && files.Owned(info) {
			return file, nil
		}
		file.Close()
	}
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// removeLeftovers removes target's parts other than keep, and what else is stale in its folder.
func removeLeftovers(target, keep string) {
	removeTemporary(filepath.Dir(target), func(path string) bool {
		return path != keep && (strings.HasPrefix(path, tempPrefix(target)+"-") || stale(path))
	})
}

// stale reports whether a temporary file is this user's, and too old to be of use.
func stale(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && files.Owned(info) && time.Since(info.ModTime()) > partLife
}

// removeTemporary removes those of the temporary files and staging folders in a folder that
// are unwanted. What it cannot remove does no harm.
func removeTemporary(folder string, unwanted func(path string) bool) {
	dir, err := os.Open(folder)
	if err != nil {
		return
	}
	defer dir.Close()
	for names := []string{}; err == nil; names, err = dir.Readdirnames(1024) {
		for _, name := range names {
			path := filepath.Join(dir.Name(), name)
			if (tempName.MatchString(name) || strings.HasPrefix(name, archive.StagingPrefix)) && unwanted(path) {
				_ = os.RemoveAll(path)
			}
		}
	}
}

// append writes a piece of at most the checker's room. If that completes a block which
// does not match, it goes back to the block's start and returns errMismatch.
func (p *part) append(piece []byte) error {
	if _, err := p.file.WriteAt(piece, p.at); err != nil {
		return err
	}
	return p.take(piece)
}

// commit puts a complete part in its place.
func (p *part) commit() error {
	if !files.InPlace(p.file.Name(), p.file.Stat) {
		return errors.New("another copy to the same file has taken over")
	}
	err := cmp.Or(p.file.Truncate(p.Blob.Size), p.file.Sync(), p.file.Close())
	if err == nil {
		// A child that is between fork and exec still has the file open for writing, and
		// while it does, nobody can execute it.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		err = os.Rename(p.file.Name(), p.target)
	}
	if err != nil {
		_ = os.Remove(p.file.Name()) // err says more than a second failure would
	}
	return err
}

// abandon closes the part, and removes it unless resume is set and it has a whole block.
func (p *part) abandon(resume bool) {
	ours := files.InPlace(p.file.Name(), p.file.Stat)
	info, err := p.file.Stat()
	if p.file.Close(); ours && (!resume || err != nil || info.Size() < p.blockBytes()) {
		_ = os.Remove(p.file.Name()) // or else a later copy does
	}
}
