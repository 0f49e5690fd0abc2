//go:build unix

package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// tree describes files by name: "d 755" is a folder, "l TARGET" a link, and "f 644 TEXT" a file.
type tree map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// create makes the tree in a new folder.
func (tr tree) create(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	names := slices.Sorted(maps.Keys(tr))
	for _, name := range names {
		switch path, what := filepath.Join(dir, name), tr[name]; what[0] {
		case 'd':
			must(t, os.Mkdir(path, 0o700))
		case 'l':
			must(t, os.Symlink(what[2:], path))
		default:
			must(t, os.WriteFile(path, []byte(what[6:]), 0o600))
		}
	}
	for _, name := range slices.Backward(names) {
		var mode fs.FileMode
		if _, err := fmt.Sscanf(tr[name][2:], "%o", &mode); err == nil {
			must(t, os.Chmod(filepath.Join(dir, name), mode))
		}
	}
	t.Cleanup(func() { makeRemovable(dir) })
	return dir
}

func makeRemovable(dir string) {
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error { // or else TempDir complains
		if err == nil && e.IsDir() {
			return os.Chmod(path, 0o700)
		}
		return err
	})
}

func (tr tree) mustBeAt(t testing.TB, dir string) {
	t.Helper()
	got := tree{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			got[name] = "l " + target
		} else if info.IsDir() {
			got[name] = fmt.Sprintf("d %o", info.Mode().Perm())
		} else {
			text, _ := os.ReadFile(path) // the comparison shows a failure
			got[name] = fmt.Sprintf("f %o %s", info.Mode().Perm(), text)
		}
		return nil
	}))
	if !maps.Equal(got, tr) {
		t.Fatalf("the folder has\n%q, want\n%q", got, tr)
	}
}

func pack(t testing.TB, sources ...Source) []byte {
	t.Helper()
	var b bytes.Buffer
	_, err := Pack(&b, sources...)
	must(t, err)
	return b.Bytes()
}

// forge returns an archive that Pack need not have written.
func forge(t testing.TB, headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		h.Mode = cmp.Or(h.Mode, 0o755)
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return b.Bytes()
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name} }

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

var sample = tree{
	"empty": "d 777", "sealed": "d 555", "sealed/in": "d 500", "sealed/in/file": "f 400 kept",
	"run": "f 775 #!/bin/sh", "nothing": "f 666 ", "a b\n$(c)\\": "f 644 odd", strings.Repeat("é", 100): "f 600 long",
	"near": "l run", "far": "l /etc/passwd", "dangling": "l ../nowhere", "folder": "l sealed",
}

func TestATreeArrivesAsItWas(t *testing.T) {
	dest := tree{}.create(t)
	stream := bytes.NewBuffer(append(pack(t, Source{sample.create(t), "."}), "what follows"...))
	totals, err := Unpack(stream, dest)
	must(t, err)
	sample.mustBeAt(t, dest)
	if totals != (Totals{Files: 9, Bytes: 20}) || stream.String() != "what follows" {
		t.Errorf("it counts %+v, and leaves %q", totals, stream)
	}
}

func TestTheSameTreeGivesTheSameBytes(t *testing.T) {
	a, b := sample.create(t), sample.create(t)
	must(t, os.Chtimes(b+"/run", time.Time{}, time.Unix(1e9, 0)))
	first := pack(t, Source{a + "/run", "x/run"}, Source{a + "/sealed", "sealed"})
	second := pack(t, Source{b + "/sealed/in", "sealed/in"}, Source{b + "/folder/../sealed/", "sealed"}, Source{b + "/near", "x/run"})
	if !bytes.Equal(first, second) {
		t.Error("the archives differ")
	}
}

func TestPackNamesWhatItRefuses(t *testing.T) {
	dir := sample.create(t)
	must(t, syscall.Mkfifo(dir+"/empty/pipe", 0o600))
	for want, sources := range map[string][]Source{
		"empty/pipe: it is a device, a pipe": {{dir, "d"}},
		"dangling: no such file":             {{dir + "/dangling", "d"}},
		"no path below a folder":             {{dir + "/run", "../run"}},
		"run is not a folder":                {{dir + "/run", "."}},
		"would both become x":                {{dir + "/run", "x"}, {dir + "/nothing", "x"}},
		"inside the copy of":                 {{dir + "/sealed", "x"}, {dir + "/run", "x/run"}},
	} {
		if _, err := Pack(new(bytes.Buffer), sources...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFoldersAreMergedAndFilesReplaced(t *testing.T) {
	dest := tree{"d": "d 750", "d/old": "f 644 old", "d/both": "f 600 old", "d/link": "l old", "via": "l d"}.create(t)
	from := tree{"d": "d 555", "d/both": "f 755 new", "d/link": "f 644 new", "d/sub": "d 700"}.create(t)
	_, err := Unpack(bytes.NewReader(pack(t, Source{from + "/d", "d"}, Source{from + "/d/link", "via/x"})), dest, "d", "via/x")
	must(t, err)
	tree{"d": "d 750", "d/old": "f 644 old", "d/both": "f 755 new", "d/link": "f 644 new", "d/sub": "d 700", "d/x": "f 644 new", "via": "l d"}.mustBeAt(t, dest)
}

func TestAFileThatIsNoDifferentStays(t *testing.T) {
	long := strings.Repeat("x", bufferBytes)
	dest := tree{"same": "f 644 " + long, "text": "f 644 " + long + "a", "mode": "f 644 x"}.create(t)
	after := tree{"same": "f 644 " + long, "text": "f 644 " + long + "b", "mode": "f 444 x"}
	before, err := os.Stat(dest + "/same")
	must(t, err)
	_, err = Unpack(bytes.NewReader(pack(t, Source{after.create(t), "."})), dest)
	must(t, err)
	after.mustBeAt(t, dest)
	if now, err := os.Stat(dest + "/same"); err != nil || !os.SameFile(before, now) {
		t.Errorf("it was replaced: %v", err)
	}
}

func TestAReplacedFileKeepsItsOwner(t *testing.T) {
	dest, after := tree{"f": "f 644 old"}.create(t), tree{"f": "f 440 new"}
	if err := os.Chown(dest+"/f", 1234, 5678); err != nil {
		t.Skip(err)
	}
	_, err := Unpack(bytes.NewReader(pack(t, Source{after.create(t), "."})), dest)
	must(t, err)
	after.mustBeAt(t, dest)
	var stat syscall.Stat_t
	if must(t, syscall.Stat(dest+"/f", &stat)); stat.Uid != 1234 || stat.Gid != 5678 {
		t.Errorf("it belongs to %d:%d", stat.Uid, stat.Gid)
	}
}

func TestTheReceiverNamesASingleSource(t *testing.T) {
	from := tree{"d": "d 750", "d/f": "f 640 x", "d/" + StagingPrefix + "X": "d 700"}.create(t)
	dir := surroundings.create(t)
	unpack := func(source, name string) error {
		var b bytes.Buffer
		_, err := PackOne(&b, from+source)
		must(t, err)
		_, err = UnpackOne(&b, dir+"/dest", name)
		return err
	}
	_, errForged := UnpackOne(bytes.NewReader(forge(t, file(oneName+"2"))), dir+"/dest", "new")
	if errForged == nil || unpack("/d", "up") == nil || unpack("/d/f", "up/secret") == nil || !errors.Is(unpack("/d/f", "d"), errFolderInTheWay) {
		t.Error("something was not refused")
	}
	surroundings.mustBeAt(t, dir)

	must(t, cmp.Or(unpack("/d", "new"), unpack("/d", "d"), unpack("/d", "."), unpack("/d/f", "leak")))
	want := maps.Clone(surroundings)
	maps.Copy(want, tree{"dest/new": "d 750", "dest/new/f": "f 640 x", "dest/d/f": "f 640 x", "dest/f": "f 640 x", "dest/leak": "f 640 x"})
	want.mustBeAt(t, dir)
}

func TestAnArchiveThatIsCutShortChangesNothing(t *testing.T) {
	before := tree{"a": "f 644 old"}
	dest := before.create(t)
	whole := pack(t, Source{tree{"a": "f 644 new", "b": "d 755", "b/c": "f 644 new"}.create(t), "."})
	for n := 0; n < len(whole); n += 256 {
		if _, err := Unpack(bytes.NewReader(whole[:n]), dest); !errors.Is(err, errCutShort) {
			t.Fatalf("after %d of %d bytes: %v", n, len(whole), err)
		}
		before.mustBeAt(t, dest)
	}
}

// surroundings has the folder "dest" to unpack into, with links that lead out of it.
var surroundings = tree{
	"secret": "f 600 secret", "other": "d 755",
	"dest": "d 755", "dest/up": "l ..", "dest/leak": "l ../secret", "dest/d": "d 755", "dest/f": "f 644 old",
}

func badArchives(t testing.TB) map[string][]byte {
	return map[string][]byte{
		`"../secret", which is no path`:   forge(t, file("../secret")),
		`"/secret", which is no path`:     forge(t, file("/secret")),
		`"new/../f", which is no path`:    forge(t, file("new/../f")),
		`"new", which is no plain file`:   forge(t, tar.Header{Typeflag: tar.TypeLink, Name: "new", Linkname: "../secret"}),
		`"unasked", which was not asked`:  forge(t, file("new"), file("unasked")),
		`"new", which was not asked`:      forge(t, link("new", "..")),
		"new/l/unasked: file exists":      forge(t, link("new/l", ".."), file("new/l/unasked")),
		"new/twice: file exists":          forge(t, link("new/twice", "../f"), file("new/twice")),
		"dest/up: path escapes":           forge(t, file("new"), file("up/secret")),
		"dest/up: it is a file or a link": forge(t, tar.Header{Typeflag: tar.TypeDir, Name: "up/"}),
		"dest/d: it is a folder":          forge(t, file("new"), file("f"), file("d")),
		"dest/f: it is a file or a link":  forge(t, file("new"), file("f/x")),
		"archive/tar: invalid tar header": bytes.Repeat([]byte("x"), 1024),
	}
}

func TestABadArchiveChangesNothing(t *testing.T) {
	dir := surroundings.create(t)
	for want, archive := range badArchives(t) {
		if _, err := Unpack(bytes.NewReader(archive), dir+"/dest", "new", "up", "d", "f"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		surroundings.mustBeAt(t, dir)
	}
}

func TestManyUnpackIntoOneNewFolder(t *testing.T) {
	from, dest := tree{"f": "f 644 x"}.create(t), t.TempDir()
	var all sync.WaitGroup
	for i := range 32 {
		archive := pack(t, Source{from + "/f", fmt.Sprint("out/deep/", i)})
		all.Go(func() {
			if _, err := Unpack(bytes.NewReader(archive), dest); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got, _ := os.ReadDir(dest + "/out/deep"); len(got) != 32 {
		t.Errorf("%d of 32 files are there", len(got))
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(pack(f, Source{sample.create(f), "."}))
	f.Add(forge(f, file("leak"), link("f", "../other")))
	for _, archive := range badArchives(f) {
		f.Add(archive)
	}
	outside := maps.Clone(surroundings)
	maps.DeleteFunc(outside, func(name, _ string) bool { return strings.HasPrefix(name, "dest") })
	f.Fuzz(func(t *testing.T, archive []byte) {
		dir := surroundings.create(t)
		if _, err := Unpack(bytes.NewReader(archive), dir+"/dest"); err != nil {
			surroundings.mustBeAt(t, dir)
		}
		makeRemovable(dir + "/dest")
		must(t, os.RemoveAll(dir+"/dest"))
		outside.mustBeAt(t, dir)
	})
}

func TestFilesAreOnDiskBeforeTheyReplaceOthers(t *testing.T) {
	source := tree{"d": "d 755", "d/old": "f 644 new", "d/sub": "d 555", "d/sub/x": "f 400 x"}
	old := tree{"d": "d 755", "d/old": "f 644 old"}
	var packed bytes.Buffer
	_, err := Pack(&packed, Source{filepath.Join(source.create(t), "d"), "d"})
	must(t, err)

	dir := old.create(t)
	if _, err := unpackInto(bytes.NewReader(packed.Bytes()), dir, []string{"d"}, func(*os.File) error { return syscall.ENOSPC }); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want the error of the flush", err)
	}
	old.mustBeAt(t, dir)

	var mu sync.Mutex
	var flushed []fs.FileInfo
	_, err = unpackInto(&packed, dir, []string{"d"}, func(f *os.File) error {
		mu.Lock()
		defer mu.Unlock()
		info, err := f.Stat()
		flushed = append(flushed, info)
		return err
	})
	must(t, err)
	source.mustBeAt(t, dir)
	for _, name := range append(slices.Collect(maps.Keys(source)), ".") {
		info, err := os.Stat(filepath.Join(dir, name))
		if must(t, err); !slices.ContainsFunc(flushed, func(f fs.FileInfo) bool { return os.SameFile(f, info) }) {
			t.Errorf("%s was not flushed", name)
		}
	}
}
