package main

import (
	"os"
	"strings"
	"testing"
)

// runQsort runs `phx run qsort` in a folder that has the files a.csv and b.csv.
func runQsort(t *testing.T, flags string) (code int, stdout, stderr string) {
	t.Chdir(t.TempDir())
	t.Setenv(seedEnv, "")
	t.Setenv("PHX_TOKEN", "a token for the tests of qsort")
	for name, text := range map[string]string{"a.csv": "id,n\nb,10\nc,9\na,9\n", "b.csv": "d\t2K,1e2\ne\t3,1\n"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out, messages strings.Builder
	args := append([]string{"run", "qsort"}, strings.Fields(flags)...)
	return execute(t.Context(), args, &out, &messages), out.String(), messages.String()
}

func TestQsortTakesFlagsAsTheyAreTypedForSort(t *testing.T) {
	for flags, want := range map[string]string{
		"--in a.csv -t, -k2,2n":                                    "id,n a,9 c,9 b,10",
		"--in a.csv --in a.csv --header -nrut , -k 2":              "id,n b,10 c,9",
		"--in a.csv --header -t, -k2,2nr -k1.1,1.1r":               "id,n b,10 c,9 a,9",
		"--in a.csv --field-separator=, --key=2 --numeric-sort -s": "id,n c,9 a,9 b,10",
		"--in b.csv -gk2 -t,":                                      "e 3,1 d 2K,1e2",
		`--in b.csv -h -t\t -k2`:                                   "e 3,1 d 2K,1e2",
	} {
		if code, out, messages := runQsort(t, flags); code != 0 || strings.Join(strings.Fields(out), " ") != want {
			t.Errorf("%s: exit %d, %q and %q; want %q", flags, code, out, messages, want)
		}
	}
}

func TestQsortExplainsItsFlags(t *testing.T) {
	for _, tc := range []struct {
		flags, phrase string
		code          int
	}{
		{"-h", "Usage:", 0},
		{"--in a.csv --help", "Usage:", 0},
		{"--in a.csv --in b.csv --header", "the header is missing from 1 of the inputs", 0},
		{"-n 1000", "write --n 1000", exitUsage},
		{"-n a.csv", "write --in a.csv", exitUsage},
		{"--n 5 -k2", "go with --in", exitUsage},
		{"--in a.csv -k0", "key 0: fields and characters count from 1", exitUsage},
		{"--in a.csv --key=", "want one key", exitUsage},
		{"--in a.csv -ng", "-g and -n do not go together", exitUsage},
		{"--in a.csv -t -k2", "single byte", exitUsage},
		{"--in a.csv -t, -t;", "only one value", exitUsage},
	} {
		if code, out, messages := runQsort(t, tc.flags); code != tc.code || !strings.Contains(out+messages, tc.phrase) {
			t.Errorf("%s: exit %d, %q and %q; want exit %d and %q", tc.flags, code, out, messages, tc.code, tc.phrase)
		}
	}
}
