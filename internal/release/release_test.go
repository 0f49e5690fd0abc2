package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"
)

func TestArchivesKeepContentAndMode(t *testing.T) {
	files, when := []file{{"phx", 0o755, []byte("binary")}}, time.Unix(1e9, 0)
	check := func(info fs.FileInfo, content io.Reader, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if data, err := io.ReadAll(content); err != nil || string(data) != "binary" || info.Mode() != 0o755 || !info.ModTime().Equal(when) {
			t.Errorf("got %q as %v: %v", data, info, err)
		}
	}

	packed, _ := packTar("dir", files, when)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	tarred := tar.NewReader(plain)
	header, err := tarred.Next()
	check(header.FileInfo(), tarred, err)

	packed, _ = packZip("dir", files, when)
	zipped, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	content, err := zipped.Open("dir/phx")
	check(zipped.File[0].FileInfo(), content, err)
}

func TestEveryLinkedModuleHasALicence(t *testing.T) {
	text, err := notices(nil)
	if err != nil || !strings.Contains(string(text), "==== github.com/hashicorp/memberlist") {
		t.Errorf("got %d bytes of licences: %v", len(text), err)
	}
}
