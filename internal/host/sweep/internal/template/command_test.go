//go:build unix

package template

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the random scripts")
	rounds = flag.Int("rounds", 300, "how many random scripts to run")
)

// shells returns those that may be sh on some host, and that this one has.
func shells() [][]string {
	found := [][]string{{Shell}}
	for _, shell := range [][]string{{"bash", "--posix"}, {"busybox", "sh"}} {
		if _, err := exec.LookPath(shell[0]); err == nil {
			found = append(found, shell)
		}
	}
	return found
}

// check runs script with each shell, in a folder where a pattern would match a file. It fails
// if the output is not want, or if a file was made.
func check(t *testing.T, script string, args []string, want string) {
	t.Helper()
	c, err := ParseCommand([]string{script}, "")
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	argv, err := c.Argv(Values{1, args})
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	commands := [][]string{argv}
	if argv[0] == Shell {
		commands = nil
		for _, shell := range shells() {
			commands = append(commands, slices.Concat(shell, argv[1:]))
		}
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "match"), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	for _, argv := range commands {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
		got, err := cmd.CombinedOutput()
		if entries, _ := os.ReadDir(dir); err != nil || string(got) != want || len(entries) != 1 {
			t.Fatalf("%s\nran as %q\nand gave %q, %v, with the files %v; want %q", script, argv, got, err, entries, want)
		}
	}
}

var awkward = []string{
	"'", `"`, `\`, "`", "$", " ", "\n", "\t", "*", "?", "~", "#", ";", "&", "|", "(", ")", "{}", "}", "a", "\xff", "é", "\r", "\x01", "\x7f", "\x81",
	"$(>made)", "`>made`", ";>made;", "'$(>made)'", `"; >made; "`, "\nEND0\n>made\n", "a[$(>made)]", "${x=y}", "$1", "-n", "%s",
}

// generator makes random scripts that print their argument, and knows what they print.
type generator struct {
	*rand.Rand
	arg string
}

// word returns one word of a script and its value, which never ends with a newline.
func (g generator) word(depth int) (text, value string) {
	for range 1 + g.IntN(3) {
		t, v := g.part(depth)
		text, value = text+t, value+v
	}
	return text + ".", value + "."
}

func (g generator) part(depth int) (text, value string) {
	flat := [][2]string{
		{"{}", g.arg}, {`"{1}"`, g.arg}, {"'{}'", g.arg}, {`"'{}'"`, "'" + g.arg + "'"}, {`'"{}"'`, `"` + g.arg + `"`},
		{`"\"{} \\{}"`, `"` + g.arg + ` \` + g.arg}, {`'\{}$'`, `\` + g.arg + "$"}, {`\'{}`, "'" + g.arg}, {`\${}`, "$" + g.arg},
		{`"$unset{}"`, g.arg}, {`"${unset:-{}}"`, g.arg}, {`${unset:-{}}`, g.arg}, {`"${unset:-"{}"}"`, g.arg},
		{"{2}", ""}, {"'{2}'", ""}, {"$(({#} + 1))", "2"}, {"{2}#", "#"},
	}
	if depth == 0 || g.IntN(3) > 0 {
		choice := flat[g.IntN(len(flat))]
		return choice[0], choice[1]
	}
	text, value = g.command(depth - 1)
	// Both bash and the parser reject some backslashes in a substitution within backquotes.
	nested := strings.Contains(text, "`") || strings.Contains(text, "$( ")
	if g.IntN(2) == 0 || nested && strings.Contains(text, `\`) {
		return `"$( ` + text + "\n)\"", value
	}
	return "\"`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(text) + "\n`\"", value
}

func (g generator) command(depth int) (text, output string) {
	word, value := g.word(depth)
	switch g.IntN(8) {
	case 0:
		return "x=" + word + `; printf %s "$x"`, value
	case 1:
		return "f() { printf %s " + word + "; }; f hidden", value
	case 2:
		return "for x in " + word + `; do printf %s "$x"; done`, value
	case 3:
		return "case " + word + " in (" + word + ") printf same;; esac", "same"
	case 4:
		return "printf %s " + word + " # it's {}", value
	case 5:
		end := "END" + string(rune('0'+depth))
		return "cat <<" + end + "\n'{}' \"{}\" ${unset:-{}} $(printf %s {}.)\n" + end + "\nprintf .",
			"'" + g.arg + `' "` + g.arg + `" ` + g.arg + " " + g.arg + ".\n."
	}
	return "printf %s " + word, value
}

func (g generator) check(t *testing.T) {
	t.Helper()
	script, want := g.command(2)
	check(t, script, []string{g.arg}, want)
}

func TestAnArgumentArrivesUnchangedWhateverStandsAroundIt(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	for range *rounds {
		var arg strings.Builder
		for range r.IntN(5) {
			arg.WriteString(awkward[r.IntN(len(awkward))])
		}
		generator{r, arg.String()}.check(t)
	}
}

func FuzzArgument(f *testing.F) {
	f.Add(uint64(1), strings.Join(awkward, ""))
	f.Fuzz(func(t *testing.T, seed uint64, arg string) {
		if len(arg) < 1000 && !strings.Contains(arg, "\x00") {
			generator{rand.New(rand.NewPCG(seed, 0)), arg}.check(t)
		}
	})
}

// No script is run here, as it could be any.
func FuzzTheScriptDoesNotDependOnTheArgument(f *testing.F) {
	for _, script := range []string{"echo {} '{.}' \"{1/}\" | cat", "cat <<E\n{}\nE", "a `b {#}` $(({}))", "x{}y {-1}", "${a:-{}}"} {
		f.Add(script, "'; $(x)")
	}
	f.Fuzz(func(t *testing.T, script, arg string) {
		c, err := ParseCommand([]string{script}, "")
		if err != nil || script == "" {
			return
		}
		c.Show(Values{1, []string{arg}})
		plain, err := c.Argv(Values{1, []string{"1"}})
		got, errArg := c.Argv(Values{1, []string{arg}})
		if err == nil && errArg == nil && (len(got) != len(plain) || c.direct == nil && got[2] != plain[2]) {
			t.Errorf("%q became %q, and with a plain argument %q", script, got, plain)
		}
	})
}

func TestSeveralValuesAreWordsOnlyAmongACommandsWords(t *testing.T) {
	for script, want := range map[string]string{
		`printf [%s] x{}y "{}" {3} "{3}"`:           "[xa b][cy][a b c][]",
		`printf '[%s]' x{}y "{}" {3} "{3}"`:         "[xa b][cy][a b c][]",
		`x={}; printf '[%s]' "$x" '{}' $#`:          "[a b c][a b c][0]",
		`phx_arg1=mine; shift 0; echo {2}$phx_arg1`: "cmine\n",
	} {
		check(t, script, []string{"a b", "c"}, want)
	}
}

func TestPlacesThatCannotBeSafeAreRefusedByName(t *testing.T) {
	for script, want := range map[string]string{
		"cat <<'E'\n{}\nE":     "{} stands in a here-document whose delimiter is quoted",
		"cat <<\\E\n{.}\nE":    "{.} stands in a here-document whose delimiter is quoted",
		"cat <<'{}'\nx\n{}":    "here-document `{}`",
		"echo $(echo $x#{}\n)": "may or may not begin a comment",
		`echo $'a{}'`:          "in $'…'",
		`echo ${1}`:            "{1} stands right after a $",
		`echo "\{}"`:           "right after a backslash",
		`echo "${x:-'{}'}"`:    "in single quotes within ${…}",
		`echo "{}`:             "as a script for sh",
		`echo {%}`:             "job slot",
		`echo {= s/a/b/ =} {}`: "Perl",
	} {
		if _, err := ParseCommand([]string{script}, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", script, err, want)
		}
	}
}

func TestWhereAShellEvaluatesOnlyNumbersPass(t *testing.T) {
	for _, script := range []string{
		"echo $(({} + 1))", `echo "$(( "{}" ))"`, "echo $(( ${x:-{}} ))", "cat <<E\n$(({}))\nE", "(( {} ))", "echo $[{}]", "let x={}",
		"for ((i = 0; i < {}; i++)); do :; done", "[[ {} -eq 1 ]]", "[[ 1 -lt '{}' ]]", "[[ -v {} ]]",
		"echo ${x:{}}", "echo ${x:1:{}}", "echo ${x[{}]}", "x[{}]=1", "x=([{}]=1)", "echo >&{}",
	} {
		c, err := ParseCommand([]string{script}, "")
		if err != nil {
			t.Errorf("%s: %v", script, err)
			continue
		}
		if _, err := c.Argv(Values{1, []string{"-12"}}); err != nil {
			t.Errorf("%s: %v", script, err)
		}
		for _, arg := range []string{"a[$(>made)]", "x=1", "1\n", ""} {
			if argv, err := c.Argv(Values{1, []string{arg}}); err == nil {
				t.Errorf("%s would run as %q", script, argv)
			}
		}
	}
}

func TestOnlyWhatNeedsAShellGetsOne(t *testing.T) {
	for script, want := range map[string][]string{
		"true":                 {"true", "a b"},
		`gzip -9 '{}'.x "" {}`: {"gzip", "-9", "a b.x", "", "a b"},
		"{} --help":            {"a b", "--help"},
		"ls *":                 nil, "ls ~": nil, "ls $HOME": nil, "A=1 ls": nil, "ls >f": nil, "! ls": nil, "ls {} &": nil, "ls; ls": nil, `ls \a`: nil,
	} {
		c, err := ParseCommand([]string{script}, "")
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := c.Argv(Values{1, []string{"a b"}}); want == nil && got[0] != Shell || want != nil && !slices.Equal(got, want) {
			t.Errorf("%s runs as %q, want %q", script, got, want)
		}
	}
}
