// Release builds the archives of a release, and their checksums:
//
//	go run ./internal/release [-out dist] [linux/amd64 ...]
//
// The version is the one that Go derives from the commit and its tags. The same
// commit and Go release give the same bytes. notices.go collects the licences.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"
	"time"
)

const command = "github.com/phx-grid/phx/cmd/phx"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "the `folder` for the archives")
	flag.Parse()
	chosen := platforms
	if flag.NArg() > 0 {
		chosen = flag.Args()
	}
	if err := release(*out, chosen); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(out string, chosen []string) error {
	for _, platform := range chosen {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("%q is not one of %s", platform, strings.Join(platforms, ", "))
		}
	}
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range chosen {
		name, archive, err := build(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

// build returns one platform's archive.
func build(platform string) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	// The oldest processors count, whatever the builder has set for its own.
	tool := goTool{"CGO_ENABLED=0", "GOOS=" + goos, "GOARCH=" + goarch, "GOAMD64=v1", "GOARM64=v8.0"}
	scratch, err := os.MkdirTemp("", "phx-release")
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // it is under the system's temporary folder
	binary, pack, extension := filepath.Join(scratch, "phx"), packTar, ".tar.gz"
	if goos == "windows" {
		binary, pack, extension = binary+".exe", packZip, ".zip"
	}
	if _, err := tool.run("build", "-buildvcs=auto", "-trimpath", "-ldflags=-s -w", "-o", binary, command); err != nil {
		return "", nil, err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", nil, err
	}
	folder := fmt.Sprintf("phx_%s_%s_%s", strings.Trim(info.Main.Version, "v()"), goos, goarch)
	files, err := contents(tool, binary, folder, commitTime(info))
	if err != nil {
		return "", nil, err
	}
	archive, err = pack(files)
	return folder + extension, archive, err
}

// contents returns the files of an archive, all in one folder and of one time.
func contents(tool goTool, binary, folder string, modified time.Time) (fs.FS, error) {
	root, err := tool.run("list", "-f", "{{.Module.Dir}}", command)
	if err != nil {
		return nil, err
	}
	notices, err := notices(tool)
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	add := func(name string, mode fs.FileMode, data []byte) {
		name = path.Join(folder, name)
		files[name] = &fstest.MapFile{Data: data, Mode: mode, ModTime: modified}
		files[path.Dir(name)] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: modified}
	}
	add(filepath.Base(binary), 0o755, program)
	add("THIRD_PARTY_LICENSES", 0o644, notices)
	source := os.DirFS(root)
	for _, pattern := range []string{"LICENSE", "*.md", "docs/*.md", "docs/*/*.md", "docs/*.png"} { // the README links to the rest
		names, _ := fs.Glob(source, pattern) // the patterns are valid
		for _, name := range names {
			data, err := fs.ReadFile(source, name)
			if err != nil {
				return nil, err
			}
			add(name, 0o644, data)
		}
	}
	return files, nil
}

func packTar(files fs.FS) ([]byte, error) {
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	w := tar.NewWriter(compressed)
	err := errors.Join(w.AddFS(files), w.Close(), compressed.Close())
	return buf.Bytes(), err
}

func packZip(files fs.FS) ([]byte, error) {
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	err := errors.Join(w.AddFS(files), w.Close())
	return buf.Bytes(), err
}

func commitTime(info *buildinfo.BuildInfo) time.Time {
	for _, s := range info.Settings {
		if t, err := time.Parse(time.RFC3339, s.Value); s.Key == "vcs.time" && err == nil {
			return t
		}
	}
	return time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC) // the earliest that zip has
}

// goTool is the go command, with additions to its environment.
type goTool []string

func (env goTool) run(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(out)), nil
}
