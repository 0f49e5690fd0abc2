package main

import (
	"encoding/hex"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// compression is a format of compressed files, under the name of its usual tool.
type compression struct {
	name       string
	extensions []string
	// magic matches the first bytes in hexadecimal. It is nil if the format has none.
	magic *regexp.Regexp
}

// magicBytes is enough for the longest magic.
const magicBytes = 10

// Of these, phx reads gzip and bzip2, and writes gzip. It knows the rest so that it
// neither sorts their bytes as lines nor writes plain text under their names.
var compressions = []compression{
	{"gzip", []string{".gz"}, regexp.MustCompile(`^1f8b08[01]`)},
	{"bzip2", []string{".bz2"}, regexp.MustCompile(`^425a683[1-9](314159265359|177245385090)`)},
	{"xz", []string{".xz", ".lzma"}, regexp.MustCompile(`^fd377a585a00`)},
	{"zstd", []string{".zst"}, regexp.MustCompile(`^(28b52ffd|5.2a4d18)`)},
	{"lz4", []string{".lz4"}, regexp.MustCompile(`^04224d18`)},
	{"lzip", []string{".lz"}, regexp.MustCompile(`^4c5a495001`)},
	{"zip", []string{".zip"}, regexp.MustCompile(`^504b0304`)},
	{"7z", []string{".7z"}, regexp.MustCompile(`^377abcaf271c`)},
	{"brotli", []string{".br"}, nil},
}

// compressionByName returns the compression that a file's name promises, or "".
func compressionByName(path string) string {
	for _, c := range compressions {
		if slices.Contains(c.extensions, strings.ToLower(filepath.Ext(path))) {
			return c.name
		}
	}
	return ""
}

// compressionOf returns the compression of a file that begins with head, or "".
func compressionOf(head []byte) string {
	for _, c := range compressions {
		if c.magic != nil && c.magic.MatchString(hex.EncodeToString(head)) {
			return c.name
		}
	}
	return ""
}
