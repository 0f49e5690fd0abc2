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

// writeInput writes the file "in" with lines of one length.
func (b bench) writeInput(lines int, fill shape) error {
	random, line := rand.NewChaCha8([32]byte{}), [lineBytes]byte{lineBytes - 1: '\n'}
	return b.writeLines(lines, func(i int) []byte {
		fill(line[:lineBytes-1], i, random)
		return line[:]
	})
}

// writeTable writes the file "in" with rows such as 17,user482913,5310.72,2024-03-09.
func (b bench) writeTable() error {
	random := rand.New(rand.NewPCG(1, 2))
	var row []byte
	return b.writeLines(b.lines, func(i int) []byte {
		row = fmt.Appendf(row[:0], "%d,user%d,%d.%02d,2024-%02d-%02d\n",
			i, random.IntN(1e6), random.IntN(1e5), random.IntN(100), 1+random.IntN(12), 1+random.IntN(28))
		return row
	})
}

// writeLines waits for the disk, so that no run has to.
func (b bench) writeLines(lines int, line func(i int) []byte) error {
	f, err := os.Create(b.path("in"))
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	for i := range lines {
		_, _ = w.Write(line(i)) // Flush reports it
	}
	return cmp.Or(w.Flush(), f.Sync(), f.Close())
}
