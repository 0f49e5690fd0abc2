package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fxamacker/cbor/v2"

	"github.com/phx-grid/phx/internal/host/sweep"
)

func open(ctx context.Context, t testing.TB, stdin io.Reader, args ...string) (*sweep.Sweep, error) {
	t.Helper()
	plan, err := parse(args...)
	must(t, err)
	s, err := sweep.Open(ctx, plan, stdin)
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

func tasksOf(t testing.TB, stdin io.Reader, args ...string) (tasks []sweep.Task, _ error) {
	t.Helper()
	s, err := open(t.Context(), t, stdin, args...)
	if err != nil {
		return nil, err
	}
	for task, err := range s.Tasks() {
		if err != nil {
			return tasks, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

func argsOf(tasks []sweep.Task) (args []string) {
	for _, task := range tasks {
		args = append(args, task.Args...)
	}
	return args
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	for _, text := range []string{
		"a b\né\n", "a b\né", "a b\r\né\r\n", "\ufeffa b\r\né",
		"\xff\xfea\x00 \x00b\x00\r\x00\n\x00\xe9\x00\r\x00\n\x00", "\xfe\xff\x00a\x00 \x00b\x00\n\x00\xe9",
	} {
		tasks, err := tasksOf(t, iotest.OneByteReader(strings.NewReader(text)), "echo")
		if got := argsOf(tasks); err != nil || !slices.Equal(got, []string{"a b", "é"}) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestADelimiterKeepsEveryOtherByte(t *testing.T) {
	tasks, err := tasksOf(t, strings.NewReader("\xff\xfea\r\nb\r"), "-d", `\n`, "echo")
	if got := argsOf(tasks); err != nil || !slices.Equal(got, []string{"\xff\xfea\r", "b\r"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadSourcesAreNamedBeforeAnyTask(t *testing.T) {
	t.Chdir(t.TempDir())
	longest := strings.Repeat("x", sweep.MaxArgBytes)
	for text, want := range map[string]string{
		"a\rb\r":                    "list: its lines end with a carriage return alone",
		"a\nb\x00c\x00":             "list: argument 2 has a NUL byte: give -0",
		longest + "\r\nx" + longest: "list: argument 2 is longer than 128000 bytes",
		longest + longest:           "list: argument 1 is longer than 128000 bytes",
		"":                          "list has no arguments to combine",
	} {
		must(t, os.WriteFile("list", []byte(text), 0o666))
		_, err := open(t.Context(), t, nil, "echo", "::::", "list", ":::", "a")
		wantError(t, err, want)
	}
	for _, name := range []string{"missing", "."} {
		_, err := open(t.Context(), t, nil, "echo", "::::", name)
		wantError(t, err, "cannot read "+name)
	}
}

func TestAFailedReadGivesNoPartOfAnArgument(t *testing.T) {
	tasks, err := tasksOf(t, io.MultiReader(strings.NewReader("dir/a\ndir"), iotest.ErrReader(errors.New("broken"))), "echo")
	if wantError(t, err, "cannot read standard input: broken"); !slices.Equal(argsOf(tasks), []string{"dir/a"}) {
		t.Errorf("got %q", argsOf(tasks))
	}
}

func TestAPipeYieldsEachTaskAtOnceAndCanBeInterrupted(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go io.WriteString(w, "1\n") //nolint:errcheck // the test fails without it
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := open(ctx, t, r, "echo", "::::", "-", ":::", "a", "b")
	must(t, err)
	if n, known := s.Total(); known {
		t.Errorf("the total is said to be %d", n)
	}
	var got []string
	for task, err := range s.Tasks() {
		if got = append(got, fmt.Sprint(task.Args, err)); task.Seq == 2 {
			cancel()
		}
	}
	if want := []string{"[1 a] <nil>", "[1 b] <nil>", "[] cannot read standard input: context canceled"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func liveBytes() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestALongSourceOfAProductIsNotHeldInMemory(t *testing.T) {
	const lines = 20_000
	r, w := io.Pipe()
	go func() {
		for i := range lines {
			fmt.Fprintf(w, "%0500d\n", i)
		}
		w.Close()
	}()
	before := liveBytes()
	s, err := open(t.Context(), t, r, "-q", "true", "{1}", ":::", "a", "b", "::::", "-")
	must(t, err)
	seq := 0
	for task, err := range s.Tasks() {
		must(t, err)
		if want := []string{"ab"[seq/lines:][:1], fmt.Sprintf("%0500d", seq%lines)}; task.Seq != seq+1 || !slices.Equal(task.Args, want) {
			t.Fatalf("task %d is %+v", seq+1, task)
		}
		if seq++; seq == lines && liveBytes()-before > 2<<20 {
			t.Errorf("10 MB of arguments take %d bytes of memory", liveBytes()-before)
		}
	}
	if total, known := s.Total(); seq != 2*lines || total != seq || !known {
		t.Errorf("there were %d tasks, and the total is %d, %v", seq, total, known)
	}
}

func TestATaskNamesItsFilesAndSurvivesCBOR(t *testing.T) {
	tasks, err := tasksOf(t, nil, "--tf", "{}", "--return", "out/./{/.}.txt", "--timeout", "2", "--retries", "3",
		"wc", ":::", "./in/a b.dat", "/data/./set/c.dat", "../d.dat")
	must(t, err)
	for i, want := range []string{
		"[{in/a b.dat in/a b.dat}] [{out/a b.txt a b.txt}]", "[{/data/set/c.dat set/c.dat}] [{out/c.txt c.txt}]", "[] []",
	} {
		task := tasks[i]
		if got := fmt.Sprint(task.Transfer, task.Return); strings.ReplaceAll(got, `\`, "/") != want {
			t.Errorf("task %d has the files %s, want %s", task.Seq, got, want)
		}
		data, err := cbor.Marshal(task)
		must(t, err)
		var decoded sweep.Task
		if must(t, cbor.Unmarshal(data, &decoded)); !reflect.DeepEqual(decoded, task) {
			t.Errorf("%+v arrived as %+v", task, decoded)
		}
	}
	if bad := tasks[2]; bad.Argv != nil || !strings.Contains(bad.Problem, "../d.dat would lie outside") {
		t.Errorf("got %+v", bad)
	}
}

func TestAnArgumentCannotLeadAReturnedFileOutOfTheFolder(t *testing.T) {
	tasks, err := tasksOf(t, nil, "--return", "{}", "true", ":::", "../x", "/x", "a/../../x", ".././x", "a/./../x", "")
	must(t, err)
	for _, task := range tasks {
		if task.Problem == "" || task.Return != nil {
			t.Errorf("%q returns %v", task.Args, task.Return)
		}
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("a\r\nb\n\nc")
	f.Add("\xff\xfea\x00\n\x00")
	f.Fuzz(func(t *testing.T, text string) {
		lines, _ := tasksOf(t, strings.NewReader(text), "echo")
		for _, arg := range argsOf(lines) {
			if strings.ContainsAny(arg, "\n\x00") {
				t.Errorf("%q has the argument %q", text, arg)
			}
		}
		tasks, err := tasksOf(t, strings.NewReader(text), "-0", "echo")
		if got := strings.Join(argsOf(tasks), "\x00"); err == nil && got != strings.TrimSuffix(text, "\x00") {
			t.Errorf("with -0, %q gave %q", text, got)
		}
	})
}
