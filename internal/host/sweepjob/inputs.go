package sweepjob

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

// CheckInputs fails if a result in the journal in dir would replace one of the sweep's inputs,
// and that has changed since the sweep read it. Paths start in the working folder.
func CheckInputs(kept Kept, dir string) error {
	o := kept.Options
	if kept.Read == 0 || len(o.ReturnFiles) == 0 || len(o.TransferFiles)+len(o.BaseFiles) == 0 {
		return nil
	}
	return eachResult(dir, func(r taskexec.Result) error {
		var out output
		if err := rpc.Unmarshal(r.Output, &out); err != nil {
			return fmt.Errorf("the result of a task is damaged: %w", err)
		}
		inputs := slices.Clone(o.BaseFiles)
		for _, f := range out.Task.Transfer {
			inputs = append(inputs, f.Path)
		}
		for _, returned := range out.Task.Return {
			for _, input := range inputs {
				if both, ok := overlap(returned.Path, input, kept.Folder); ok {
					if err := unchangedSince(both, kept.Read); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

// overlap returns the one of two paths that is the other or lies below it. Relative ones start in folder.
func overlap(a, b, folder string) (inner string, ok bool) {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(folder, path)
	}
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		if rest, err := filepath.Rel(absolute(pair[0]), absolute(pair[1])); err == nil && filepath.IsLocal(rest) {
			return pair[1], true
		}
	}
	return "", false
}

// unchangedSince checks a file, or the files in a folder. One that is missing has nothing to lose.
func unchangedSince(root string, unixNano int64) error {
	return filepath.WalkDir(root, func(path string, e fs.DirEntry, _ error) error {
		if e == nil || e.IsDir() {
			return nil
		}
		if info, err := e.Info(); err == nil && info.ModTime().UnixNano() > unixNano {
			return fmt.Errorf("%s has changed since the sweep read it, and those changes would be lost", path)
		}
		return nil
	})
}
