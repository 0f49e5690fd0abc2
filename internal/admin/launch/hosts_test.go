package launch

import (
	"strings"
	"testing"
)

func TestHostLists(t *testing.T) {
	for text, want := range map[string]string{
		"a b,c\n\n d # e\n#f":            "a b c d",
		"node[08-11]":                    "node08 node09 node10 node11",
		"n[9-10, 3],m":                   "n9 n10 n3 m",
		"me@r[1-2]n[1,2].lab":            "me@r1n1.lab me@r1n2.lab me@r2n1.lab me@r2n2.lab",
		"10.0.0.[1-2]":                   "10.0.0.1 10.0.0.2",
		"a\na\nb\na":                     "a b",
		"\ufeffa\r\nb\rc\u00a0d":         "a b c d",
		"\xff\xfea\x00\r\x00\n\x00b\x00": "a b",

		"a 4 all.q@a UNDEFINED\nb.lab\t2\tlong@b.lab\t<NULL>\nc 2 all.q@c 0,0:0,1\nd 8": "a b.lab c d",
		"a slots=4 max_slots=8\nme@b slots = 2 max-slots=2 # big\nc":                    "a me@b c",
		"a:4\nb:128 binding=user:0,1 ifhn=b-ib\nn[1-2]:2":                               "a b n1 n2",
		"2001:db8::1 slots=2\nssh://a:22\nb:2222":                                       "2001:db8::1 ssh://a:22 b:2222",

		"a\nb port=2222":            `error: line 2: cannot read "port=2222"`,
		"rank 0=a slot=1":           "error: cannot read",
		"a 4 b 4":                   "error: cannot read",
		"a 4 me@b 4":                "error: cannot read",
		"a np=4 gpu":                "error: cannot read",
		"a\nn[1-":                   `error: line 2: "n[1-": its brackets do not match`,
		"n1]":                       "error: brackets",
		"n[]":                       "error: want numbers",
		"n[a-c]":                    "error: want numbers",
		"n[3-1]":                    "error: backwards",
		"n[1-999999999]":            "error: more than 4096",
		"n[1-99]m[1-99]":            "error: more than 4096",
		"\x7fELF\x02\x01\x00":       "error: plain text",
		strings.Repeat("[1,1]", 40): "error: more than 4096",
	} {
		var h Hosts
		err := h.Read(strings.NewReader(text))
		if phrase, fails := strings.CutPrefix(want, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), phrase) {
				t.Errorf("%q: %v, want an error with %q", text, err, phrase)
			}
		} else if got := strings.Join(h.Names, " "); got != want || err != nil {
			t.Errorf("%q: %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestDestinations(t *testing.T) {
	for host, want := range map[string]string{
		"node1": "node1", "me@corp@gpu.lab": "gpu.lab", "ssh://me@node:2222": "node", "2001:db8::1": "2001:db8::1",
		"-p": "", "me@-x": "", "-l@x": "", "slots=4": "", "4": "", "node:4": "", "a;b": "", "$(x)": "", "me@": "", "a\x1b": "",
	} {
		if got, err := machineOf(host); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v; want %q", host, got, err, want)
		}
	}
}
