//go:build linux

package main

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
)

const lineBytes = 32 // with the newline

// shape fills in line i, apart from its newline.
type shape func(line []byte, i int, random *rand.ChaCha8)

func randomLine(line []byte, _ int, random *rand.ChaCha8) {
	var raw [23]byte
	_, _ = random.Read(raw[:]) // it never fails
	base64.RawStdEncoding.Encode(line, raw[:])
}

func sortedLine(line []byte, i int, _ *rand.ChaCha8) { copy(line, fmt.Sprintf("%031d", i)) }

func equalLine(line []byte, _ int, _ *rand.ChaCha8) { copy(line, "all of these lines are the same") }

func skewedLine(line []byte, i int, random *rand.ChaCha8) {
	if equalLine(line, i, random); random.Uint64()%10 == 0 {
		randomLine(line, i, random)
	}
}

// writeInput writes the file "in", and waits for the disk so that no run has to.
func (b bench) writeInput(lines int, fill shape) error {
	f, err := os.Create(b.path("in"))
	if err != nil {
		return err
	}
	w, random, line := bufio.NewWriterSize(f, 1<<20), rand.NewChaCha8([32]byte{}), [lineBytes]byte{lineBytes - 1: '\n'}
	for i := range lines {
		fill(line[:lineBytes-1], i, random)
		_, _ = w.Write(line[:]) // Flush reports it
	}
	return cmp.Or(w.Flush(), f.Sync(), f.Close())
}
