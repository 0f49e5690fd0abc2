package archive

import (
	"io"
	"os"
	"path"
	"strings"

	"github.com/phx-grid/phx/internal/files"
)

// oneName is the name of the source in an archive of [PackOne].
const oneName = "source"

// PackOne is [Pack] for one file or folder, whose name the receiver chooses.
func PackOne(w io.Writer, from string) (Totals, error) { return Pack(w, Source{from, oneName}) }

// UnpackOne is [Unpack] for an archive of [PackOne], whose source becomes name below dir.
// With ".", a folder's contents go directly there.
func UnpackOne(r io.Reader, dir, name string) (Totals, error) {
	dest, err := os.OpenRoot(dir)
	if err != nil {
		return Totals{}, files.WriteError(dir, err)
	}
	defer dest.Close()
	// A folder that exists may be on another disk than dir, or all that this user can write.
	if info, err := dest.Lstat(name); err == nil && info.IsDir() {
		if dest, err = dest.OpenRoot(name); err != nil {
			return Totals{}, files.WriteError(path.Join(dir, name), err)
		}
		defer dest.Close()
		name = "."
	}
	return unpack(r, dest, []string{oneName}, func(packed string) string {
		return path.Join(name, strings.TrimPrefix(packed, oneName))
	}, files.Sync)
}
