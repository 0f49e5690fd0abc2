package checkpoint

import (
	"errors"
	"io"
	"os"

	"github.com/phx-grid/phx/internal/files"
)

// Preserve makes a checkpoint of [Scratch] the only one in a new folder, from which a job can
// resume. Where the system allows, that takes no copy, and so neither time nor room.
func Preserve(f File, path string) (err error) {
	d, _, err := OpenDir(path, false, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	name := d.name(entry{number: 1})
	if scratch, ok := f.(scratchFile); ok && scratch.temp.Link(name) == nil {
		if err := errors.Join(scratch.temp.Sync(), files.SyncFolder(path)); err != nil {
			return errors.Join(d.writeError(err), os.Remove(name))
		}
		return nil
	}
	draft, err := d.Create()
	if err != nil {
		return err
	}
	if _, err := io.Copy(draft, io.NewSectionReader(f, 0, f.Size())); err != nil {
		draft.Discard()
		return err
	}
	copied, err := draft.Commit()
	if err != nil {
		return err
	}
	return copied.Close()
}
