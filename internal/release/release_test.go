package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestArchivesKeepContentAndMode(t *testing.T) {
	binary, when := filepath.Join(t.TempDir(), "phx"), time.Unix(1e9, 0)
	if err := os.WriteFile(binary, []byte("binary"), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := contents(nil, binary, "dir", when)
	if err != nil {
		t.Fatal(err)
	}
	check := func(info fs.FileInfo, content io.Reader, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if data, err := io.ReadAll(content); err != nil || string(data) != "binary" || info.Mode() != 0o755 || !info.ModTime().Equal(when) {
			t.Errorf("got %q as %v: %v", data, info, err)
		}
	}

	packed, _ := packTar(files)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	tarred := tar.NewReader(plain)
	header, err := tarred.Next()
	for ; err == nil && header.Name != "dir/phx"; header, err = tarred.Next() {
		if mode := header.FileInfo().Mode(); mode != 0o644 && mode != fs.ModeDir|0o755 {
			t.Errorf("%s has the mode %v", header.Name, mode)
		}
	}
	check(header.FileInfo(), tarred, err)

	packed, _ = packZip(files)
	zipped, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	content, err := zipped.Open("dir/phx")
	info, _ := fs.Stat(zipped, "dir/phx")
	check(info, content, err)
}

func TestEveryLinkedModuleHasALicence(t *testing.T) {
	text, err := notices(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"go mod download", "==== Go: LICENSE", "==== github.com/hashicorp/memberlist@v",
		": NOTICE", ": internal/github.com/golang/gddo/LICENSE", ": THIRD_PARTY_LICENSES/Cephes-LICENSE",
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("the notices lack %q", want)
		}
	}
	if strings.Contains(string(text), "\npackage ") {
		t.Error("the notices have source code in them")
	}
}

func TestAMistypedPlatformIsRefusedBeforeAnyBuild(t *testing.T) {
	if err := release(t.TempDir(), []string{"linux/amd64", "linux"}); err == nil || !strings.Contains(err.Error(), "darwin/arm64") {
		t.Errorf("got %v, want the list of platforms", err)
	}
}
