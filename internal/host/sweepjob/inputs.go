package sweepjob

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

// A task may return a file that it was given. The user may have edited that file by the time
// of `phx wait`, so the result says what the file held before the task and after it.

type digest [sha256.Size]byte

// rewrite is an input that a task returns.
type rewrite struct {
	// Path is the file on the user's machine, with forward slashes.
	Path          string
	Before, After digest

	name string // in the task's folder
}

// digestOf is contentsDigest, except that a link stands for the name of its target.
func digestOf(path string) (digest, error) {
	if target, err := os.Readlink(path); err == nil {
		return sha256.Sum256([]byte("\x00link to " + filepath.ToSlash(target))), nil
	}
	return contentsDigest(path)
}

func isFileOrLink(mode fs.FileMode) bool { return mode.IsRegular() || mode.Type() == fs.ModeSymlink }

func contentsDigest(path string) (sum digest, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return digest(hash.Sum(nil)), err
}

// beginRewrites finds the files of --return that are in a task's folder before it runs.
func beginRewrites(t sweep.Task, folder string) (found []rewrite) {
	for _, returned := range t.Return {
		root := filepath.Join(folder, filepath.FromSlash(returned.Name))
		// Most do not exist until the task has made them.
		_ = filepath.WalkDir(root, func(name string, e fs.DirEntry, err error) error {
			if err == nil && isFileOrLink(e.Type()) {
				if sum, err := digestOf(name); err == nil {
					found = append(found, rewrite{Path: filepath.ToSlash(returned.Path + name[len(root):]), Before: sum, name: name})
				}
			}
			return nil
		})
	}
	return found
}

// endRewrites fills in After once the task has run, and leaves out the files that it has removed.
func endRewrites(begun []rewrite) (kept []rewrite) {
	for _, r := range begun {
		if info, err := os.Lstat(r.name); err == nil && isFileOrLink(info.Mode()) {
			if r.After, err = digestOf(r.name); err == nil {
				kept = append(kept, r)
			}
		}
	}
	return kept
}

// CheckInputs fails if a result in the journal in dir would replace an input that has changed since
// the sweep read it. What an earlier `phx wait` has written is no change. Paths start in kept.Folder.
func CheckInputs(kept Kept, dir string) error {
	o := kept.Options
	if len(o.ReturnFiles) == 0 || len(o.TransferFiles)+len(o.BaseFiles) == 0 {
		return nil
	}
	known := map[string][]digest{} // several tasks may return one file
	err := eachResult(dir, func(r taskexec.Result) error {
		var out output
		if err := rpc.Unmarshal(r.Output, &out); err != nil {
			return fmt.Errorf("the result of a task is damaged: %w", err)
		}
		inputs := slices.Clone(o.BaseFiles)
		for _, f := range out.Task.Transfer {
			inputs = append(inputs, f.Path)
		}
		for _, file := range out.Rewrites {
			// With /./, a file can come back to another place than it came from.
			path := filepath.FromSlash(file.Path)
			if filepath.IsLocal(path) && slices.ContainsFunc(inputs, func(input string) bool { return kept.contains(input, path) }) {
				known[path] = append(known[path], file.Before, file.After)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(known)) {
		if hasChanged(filepath.Join(kept.Folder, path), known[path]) {
			return fmt.Errorf("%s has changed since the sweep read it, and those changes would be lost", path)
		}
	}
	return nil
}

// hasChanged reports whether a file is there, and has none of the known digests.
func hasChanged(path string, known []digest) bool {
	if sum, err := digestOf(path); err != nil || slices.Contains(known, sum) {
		return false
	}
	sum, err := contentsDigest(path) // an input that is itself a link is sent as what it leads to
	return err != nil || !slices.Contains(known, sum)
}

// contains reports whether a relative path is an input, or lies below it. Links may give them other names.
func (k Kept) contains(input, path string) bool {
	if !filepath.IsAbs(input) {
		input = filepath.Join(k.Folder, input)
	}
	sent, err := os.Stat(input)
	for path = filepath.Join(k.Folder, path); err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, sent) {
			return true
		}
	}
	return false
}
