package qsort

import (
	"io"
	"strings"
	"testing"
)

func TestTablesThatSortMisreadsGetAWarning(t *testing.T) {
	c, err := Order{Keys: "2,2n", Separator: ","}.collation()
	if err != nil {
		t.Fatal(err)
	}
	for input, want := range map[string]string{
		"":                      "",
		"a,1\n\nb,2":            "",
		`"a ""b""",1,"c, d"`:    "",
		"a;1\nb;2\n":            `no ","`,
		"a,1\n\"Doe, Jo\",2\n":  "Doe, Jo",
		"a,1\n\"two\nlines\",2": "two",
		`a,"1"`:                 "quotes are plain text",
		strings.Repeat("a", inspectedBytes) + ",1": "",
	} {
		src, err := openSource(t.Context(), []io.Reader{strings.NewReader(input)}, false)
		if err != nil {
			t.Fatal(err)
		}
		warnings, err := c.warnings(src)
		if got := strings.Join(warnings, "\n"); err != nil || (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%.40q gave %q and %v, want %q", input, got, err, want)
		}
	}
}
