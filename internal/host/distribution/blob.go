package distribution

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
)

// Blob names a file's content.
type Blob struct {
	Sum  [sha256.Size]byte
	Size int64
}

// String returns the SHA-256 in hexadecimal, a dash and the size.
func (b Blob) String() string { return fmt.Sprintf("%x-%d", b.Sum, b.Size) }

// MarshalText is String, for JSON.
func (b Blob) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText is the inverse of String.
func (b *Blob) UnmarshalText(text []byte) error {
	var sum []byte
	_, err := fmt.Sscanf(string(text), "%x-%d", &sum, &b.Size)
	if copy(b.Sum[:], sum); err != nil || b.Size < 0 || b.String() != string(text) {
		return fmt.Errorf("%q is not a SHA-256 and a size", text)
	}
	return nil
}

const (
	// A file is cut into blocks within these bounds. An interrupted copy resumes from the last block that still matches.
	minBlockBytes = 256 << 10
	maxBlocks     = 1024
	// pieceBytes is how much is read, and passed on, at a time.
	pieceBytes = 64 << 10
)

var errMismatch = errors.New("the bytes do not match the file's SHA-256")

// manifest lets a receiver check a file as it comes. The file is cut into blocks,
// and a digest is the SHA-256 of all from its start to the end of a block. So one
// pass both checks every block and yields the sum, which is the last digest.
type manifest struct {
	Blob    Blob
	Digests []byte // all but the last
}

func (m manifest) blockBytes() int64 {
	return max(minBlockBytes, (m.Blob.Size+maxBlocks-1)/maxBlocks)
}

func (m manifest) valid() bool {
	return m.Blob.Size >= 0 && int64(len(m.Digests)) == max(0, m.Blob.Size-1)/m.blockBytes()*sha256.Size
}

// digest returns the digest of the block that ends at an offset.
func (m manifest) digest(end int64) [sha256.Size]byte {
	if end == m.Blob.Size {
		return m.Blob.Sum
	}
	return [sha256.Size]byte(m.Digests[(end/m.blockBytes()-1)*sha256.Size:])
}

// makeManifest reads size bytes of r, and returns their manifest.
func makeManifest(ctx context.Context, r io.Reader, size int64, progress func()) (manifest, error) {
	m := manifest{Blob: Blob{Size: size}}
	h, buf := sha256.New(), make([]byte, pieceBytes)
	for at := int64(0); at < size; {
		if ctx.Err() != nil {
			return m, context.Cause(ctx)
		}
		block := min(m.blockBytes(), size-at)
		if n, err := io.CopyBuffer(h, io.LimitReader(r, block), buf); err != nil {
			return m, err
		} else if n < block {
			return m, io.ErrUnexpectedEOF
		}
		if at += block; at < size {
			m.Digests = h.Sum(m.Digests)
		}
		progress()
	}
	m.Blob.Sum = [sha256.Size]byte(h.Sum(nil))
	return m, nil
}

// checker verifies a file block by block, from its start.
type checker struct {
	manifest
	// at bytes have been taken, and the first good of them have matched a digest.
	at, good     int64
	hash, atGood hash.Cloner
}

func newChecker(m manifest) *checker {
	return &checker{manifest: m, hash: sha256.New().(hash.Cloner), atGood: sha256.New().(hash.Cloner)}
}

func (c *checker) complete() bool { return c.good == c.Blob.Size }

// room returns how many bytes the next take may have.
func (c *checker) room() int {
	return int(min(pieceBytes, c.good+c.blockBytes()-c.at, c.Blob.Size-c.at))
}

// take hashes the next bytes. If they complete a block that does not match, it goes back
// to the start of that block.
func (c *checker) take(p []byte) error {
	c.hash.Write(p)
	if c.at += int64(len(p)); c.room() > 0 {
		return nil
	}
	if [sha256.Size]byte(c.hash.Sum(nil)) != c.digest(c.at) {
		c.rewind()
		return errMismatch
	}
	c.good, c.atGood = c.at, clone(c.hash)
	return nil
}

func (c *checker) rewind() { c.at, c.hash = c.good, clone(c.atGood) }

// scan takes the blocks of r for as long as they can be read and match.
func (c *checker) scan(ctx context.Context, r io.ReaderAt, progress func()) {
	buf := make([]byte, pieceBytes)
	for !c.complete() && ctx.Err() == nil {
		piece := buf[:c.room()]
		if n, _ := r.ReadAt(piece, c.at); n < len(piece) || c.take(piece) != nil {
			break
		}
		progress()
	}
	c.rewind()
}

func clone(h hash.Cloner) hash.Cloner {
	twin, _ := h.Clone() // SHA-256 always can
	return twin
}
