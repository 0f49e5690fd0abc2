package token

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// newUser gives the test an empty config folder, and returns the token's path.
func newUser(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, home)
	}
	t.Setenv(Env, "")
	path, err := defaultPath()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLookupOrder(t *testing.T) {
	path := newUser(t)
	if _, err := Find(""); !errors.Is(err, ErrMissing) || !strings.Contains(err.Error(), "phx token") {
		t.Fatalf("a new user got %v, want ErrMissing with advice", err)
	}
	stored, err := FindOrCreate("")
	if err != nil || stored.Source != path || !strings.HasPrefix(stored.Secret, prefix) {
		t.Fatalf("FindOrCreate = %v, %v", stored, err)
	}
	expect := func(file string, want Token) {
		t.Helper()
		if got, err := Find(file); err != nil || got != want {
			t.Errorf("Find(%q) = %v, %v, want %v", file, got, err, want)
		}
	}
	file := fileWith(t, "from a file")
	expect("", stored)
	expect(file, Token{"from a file", file})
	t.Setenv(Env, " from the environment\r\n")
	expect("", Token{"from the environment", Env})
	expect(file, Token{"from a file", file})
	if got, err := Find(file + ".absent"); err == nil {
		t.Errorf("a missing file gave way to %v", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	newUser(t)
	for _, content := range []string{
		"a b", "a b\n", "a b\r\n", "\ufeffa b\r\n", "\n\t a b \n\n",
		"\xff\xfea\x00 \x00b\x00\r\x00\n\x00", "\xfe\xff\x00a\x00 \x00b",
	} {
		if got, err := Find(fileWith(t, content)); err != nil || got.Secret != "a b" {
			t.Errorf("%q gave %q, %v", content, got.Secret, err)
		}
	}
}

func TestBadFileIsNotReplacedByANewToken(t *testing.T) {
	path := newUser(t)
	for _, file := range []string{
		fileWith(t, " \r\n"),
		fileWith(t, strings.Repeat("x", maxFileBytes+1)),
		filepath.Join(t.TempDir(), "absent"),
		t.TempDir(),
	} {
		if _, err := FindOrCreate(file); err == nil || !strings.Contains(err.Error(), file) {
			t.Errorf("got %v, want an error that names %s", err, file)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("a token was created")
	}
}

func TestFoundersAgree(t *testing.T) {
	path := newUser(t)
	tokens := make([]Token, 16)
	var wg sync.WaitGroup
	for i := range tokens {
		wg.Go(func() {
			var err error
			if tokens[i], err = FindOrCreate(""); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, got := range tokens {
		if got != tokens[0] {
			t.Fatalf("founders got %v and %v", got, tokens[0])
		}
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v, want only the token", entries)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v, want 0600", info.Mode())
	}
}

func TestNoConfigFolder(t *testing.T) {
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData", Env} {
		t.Setenv(name, "")
	}
	_, err := FindOrCreate("")
	if !errors.Is(err, ErrNotStored) {
		t.Errorf("got %v, want ErrNotStored", err)
	}
}

// FuzzFile checks that whatever text is read can be printed, saved and read again.
func FuzzFile(f *testing.F) {
	for _, content := range []string{"phx1_ABC\n", "\ufeff a b\r\n", "\xff\xfea\x00\n\x00", "\xfe\xff\x00", " \xff\xfea", ""} {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		first, err := read(fileWith(t, content))
		if err != nil || !utf8.ValidString(first.Secret) { // raw bytes can look like a byte order mark
			return
		}
		if again, err := read(fileWith(t, first.Secret+"\n")); first.Secret == "" || again.Secret != first.Secret {
			t.Errorf("%q comes back as %q (%v)", first.Secret, again.Secret, err)
		}
	})
}
