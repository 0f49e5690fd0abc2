package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestOtherLinesAreNotDrawnOverAProgramsBar(t *testing.T) {
	var screen strings.Builder
	c := newConsole(&screen)
	first := besideConsole{c, &screen}
	fmt.Fprint(first, "\r1%\r2%")
	c.printf("b: to stderr")
	fmt.Fprint(first, "\r3%")
	if err := first.writeLines([]byte("b: to stdout\n")); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(first, "\r4%\n")
	c.printf("done")
	if got, want := screen.String(), "\r1%\r2%\nb: to stderr\n\r3%\nb: to stdout\n\r4%\ndone\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
