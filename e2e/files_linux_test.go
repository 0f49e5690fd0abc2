package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// script runs shell commands that must all succeed, with phx on the path, and
// returns their standard output.
func (u *user) script(commands string) string {
	u.t.Helper()
	path, err := buildPhx()
	if err != nil {
		u.t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", commands)
	cmd.Dir, cmd.Env = u.home, append(slices.Clip(u.env), "PATH="+filepath.Dir(path)+":"+os.Getenv("PATH"))
	return startProcess(u.t, cmd, u.launch).exits(0).stdout.String()
}

func needTools(t *testing.T, tools ...string) {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
}

func TestAnOutputThatNamesADescriptorIsWrittenToIt(t *testing.T) {
	t.Parallel()
	const sort, solve, heat = "qsort --in lines", "lu --n 2", "heat --n 8 --steps 1"
	for _, tc := range []struct{ app, out, redirect, want string }{
		{solve, "/dev/stdout", ">>log", "keep\nbefore\n%%MatrixMarket"},
		{solve, "/dev/stderr", "2>>log", "%%MatrixMarket"},
		{heat, "/proc/self/fd/1", ">>log", "keep\nbefore\n\x89PNG"},
		{sort, "/proc/thread-self/fd/1", ">>log", "keep\nbefore\na\nb\nlater\n"},
		{sort, "link", "7>>log", "keep\nbefore\na\nb\nlater\n"},
		{sort, "/proc/$$/fd/7", "7>>log", "keep\nbefore\na\nb\nlater\n"},
		{sort, "/dev/fd/7", "7>log", "before\na\nb\nlater\n"}, // only the shared offset keeps this order
	} {
		u := newUser(t)
		u.writeFile("lines", "b\na\n")
		u.writeFile("log", "keep\n")
		fd, _, _ := strings.Cut(tc.redirect, ">")
		u.script(fmt.Sprintf("ln -s /dev/fd/7 link; { echo before >&%[1]s; phx run %s --out %s; echo later >&%[1]s; } %[4]s",
			cmp.Or(fd, "1"), tc.app, tc.out, tc.redirect))
		if log := u.readFile("log"); !strings.Contains(log, tc.want) || !strings.Contains(log, "before\n") || !strings.HasSuffix(log, "later\n") {
			t.Errorf("%+v left %q", tc, log)
		}
	}
}

func TestAReportStaysOutOfPipedData(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("lines", "b\na\n")
	u.script(`ln -s /dev/stdout piped.npy.gz
		phx run lu --n 2 --out x.npy; phx run lu --n 2 --out piped.npy.gz 2>report | cat >got
		gzip -dc got >got.npy; cmp got.npy x.npy; grep residual report
		phx run heat --n 8 --out x.png; phx run heat --n 8 --out - 2>report | cmp - x.png; grep steps report
		phx run qsort --in lines --out x; phx run qsort --in lines --out /dev/fd/3 3>&1 2>report | cmp - x; grep digest report
		phx run lu --n 2 --out /dev/null --json >/dev/null`)
	u.phx("run lu --n 2 --out /dev/stdout --json").fails(2, "--json needs --out")
}

func TestDescriptorsThatCannotTakeAnOutputAreRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("lines", "b\na\n")
	u.script("phx run lu --n 2 --out /dev/stdin <lines 2>err && exit 1; grep 'only for reading' err")
	u.phx("run lu --n 2 --out /dev/fd/3").fails(1, "descriptor 3 is not open")
	u.phx("run lu --n 2 --out /dev/stderr --detach --on a").fails(2, "only the end")
	u.phx("run qsort --in lines --in - --out x --detach --on a").fails(2, "no standard input")

	log, err := os.Create(u.path("log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	a := u.start("a")
	out := u.phx(fmt.Sprintf("cp lines /proc/%d/fd/%d --seed %s", os.Getpid(), log.Fd(), a.Addr)).exits(1).stdout.String()
	if !strings.Contains(out, "it is a descriptor") || u.readFile("log") != "" || u.readFile("lines") != "b\na\n" {
		t.Errorf("cp printed %q, and left %q and %q", out, u.readFile("log"), u.readFile("lines"))
	}
}

func TestQsortSortsAllItsInputsTogether(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("large", unsorted())
	u.writeFile("with,comma", "5 x\n-1 no newline")
	u.writeFile("empty", "")
	// One writer feeds the two pipes in turn, with more than a pipe holds.
	u.script(`mkfifo p q
		LC_ALL=C sort -nu with,comma empty large large with,comma large >want
		{ cat large >p; cat with,comma >q; } &
		phx run qsort --numeric --unique --in with,comma --in empty --in large --in p --in q --in - --out large <large
		cmp want large`)
	u.phx("run qsort --in large --out a --out b").fails(2, "--out", `already "a"`)
	u.phx("run qsort --in large --in=").fails(2, "--in", "name of a file")
}

func gzipOf(text string) string {
	var b strings.Builder
	z := gzip.NewWriter(&b)
	_, _ = io.WriteString(z, text) // a Builder takes everything
	z.Close()
	return b.String()
}

func (u *user) gunzip(name string) string {
	u.t.Helper()
	var b bytes.Buffer
	z, err := gzip.NewReader(strings.NewReader(u.readFile(name)))
	if err == nil {
		_, err = b.ReadFrom(z)
	}
	if err != nil {
		u.t.Fatal(name, err)
	}
	return b.String()
}

func TestCompressedFilesAreReadAndWritten(t *testing.T) {
	t.Parallel()
	needTools(t, "bzip2")
	u := newUser(t)
	u.writeFile("g.gz", gzipOf("d\n")+gzipOf("b"))
	u.writeFile("unnamed", gzipOf("z\ny\n"))
	u.writeFile("binary", "\x1f\x8b\xff\n")
	u.script(`echo c | bzip2 >c.bz2
		echo a | gzip | phx run qsort --in g.gz --in c.bz2 --in - --in binary --out g.gz
		phx run qsort --in unnamed --out unnamed
		phx run heat --n 8 --steps 1 --out plate.png.gz
		phx run lu --n 2 --out x.npy.gz`)
	for name, want := range map[string]string{"g.gz": "\x1f\x8b\xff\na\nb\nc\nd\n", "unnamed": "y\nz\n"} {
		if got := u.gunzip(name); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	for name, magic := range map[string]string{"plate.png.gz": "\x89PNG", "x.npy.gz": "\x93NUMPY"} {
		if got := u.gunzip(name); !strings.HasPrefix(got, magic) {
			t.Errorf("%s begins with %.8q", name, got)
		}
	}

	whole := gzipOf("b\na\n")
	for _, tc := range []struct{ name, content, out, phrase string }{
		{"cut.gz", whole[:len(whole)-3], "cut.gz", "cut.gz: the file is truncated"},
		{"tail.gz", whole + "a line after the end\n", "tail.gz", "tail.gz: gzip: invalid header"},
		{"c.bz2", u.readFile("c.bz2"), "c.bz2", "not with bzip2"},
		{"c", u.readFile("c.bz2"), "c", "not with bzip2"},
		{"x.xz", "\xfd7zXZ\x00\nb\na", "x.xz", "not with xz"},
		{"z", "\x28\xb5\x2f\xfd\nb\na", "z", "not with zstd"},
		{"z", "\x28\xb5\x2f\xfd\nb\na", "-", "compressed with zstd"},
	} {
		u.writeFile(tc.name, tc.content)
		if u.phx("run qsort --in "+tc.name+" --out "+tc.out).fails(1, tc.phrase); u.readFile(tc.name) != tc.content {
			t.Errorf("%s has changed", tc.name)
		}
	}
}

// attributesOf returns the owner, group, mode and ACL of a file, and its attribute user.note.
func (u *user) attributesOf(name string) string {
	note := make([]byte, 16)
	n, _ := unix.Getxattr(u.path(name), "user.note", note)
	return u.script("getfacl -n "+name) + string(note[:max(n, 0)])
}

// sharedFiles makes files of other users, in a folder with a default ACL.
func (u *user) sharedFiles() []string {
	needTools(u.t, "setfacl", "setpriv")
	if os.Geteuid() != 0 {
		u.t.Skip("only root can make the files of other users")
	}
	u.script(`mkdir -m 777 team; cd team
		for f in acl bare; do printf 'b\na' >$f; chown 1001:2001 $f; done
		chmod 640 acl; setfacl -m u:1002:rw acl
		chmod 660 bare
		setfacl -d -m u:1003:rwx .`)
	if err := unix.Setxattr(u.path("team/acl"), "user.note", []byte("kept"), 0); err != nil {
		u.t.Skip(err)
	}
	return []string{"team/acl", "team/bare"}
}

// asColleague returns the start of a command line that runs a copy of phx as a user
// who may write the shared files, and does not own them.
func (u *user) asColleague() string {
	u.script(`chmod 755 . ..; cp "$(command -v phx)" .; chmod 755 phx; install -d -o 1002 home`)
	return "setpriv --reuid 1002 --regid 2002 --groups 2001 env HOME=$PWD/home XDG_CONFIG_HOME=$PWD/home ./phx"
}

func TestAnOutputKeepsTheAttributesOfTheOldFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	files := u.sharedFiles()
	for _, phx := range []string{"phx", u.asColleague()} {
		for i, name := range files {
			// One result is longer than the old file, and one is shorter.
			u.writeFile(name, []string{"b\na", "b\nb\na\n"}[i])
			before := u.attributesOf(name)
			u.script(phx + " run qsort --unique --in " + name + " --out " + name)
			if after := u.attributesOf(name); after != before || u.readFile(name) != "a\nb\n" {
				t.Errorf("%s left %q with\n%s\nwant\n%s", phx, u.readFile(name), after, before)
			}
		}
	}
	if left := u.glob("team/.phx*"); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func TestACopyKeepsTheAttributesOfTheOldFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	files := u.sharedFiles()
	a := u.start("a")
	u.writeFile("new", "new")
	for i, name := range files {
		// The source's mode counts only where there is no ACL.
		u.script("chmod " + []string{"755", "660"}[i] + " new")
		before := u.attributesOf(name)
		for range 2 { // the second finds the content there
			u.phx("cp new " + name + " --seed " + a.Addr).exits(0)
			if after := u.attributesOf(name); after != before || u.readFile(name) != "new" {
				t.Errorf("the copy left %q with\n%s\nwant\n%s", u.readFile(name), after, before)
			}
		}
	}

	token := strings.TrimSpace(u.script("phx token"))
	cmd := exec.Command("sh", "-c", "exec "+u.asColleague()+" join --json --workers 1 --name b --listen "+loopback+" --seed "+a.Addr)
	cmd.Dir, cmd.Env = u.home, append(slices.Clip(u.env), "PHX_TOKEN="+token)
	u.member(startProcess(t, cmd, u.launch))
	u.writeFile("new", "newer")
	out := u.phx("cp new team/acl --on b --seed " + a.Addr).exits(1).stdout.String()
	if !strings.Contains(out, "cannot be given its owner, 1001") || u.readFile("team/acl") != "new" || len(u.glob("team/.phx*")) > 0 {
		t.Errorf("a member that cannot keep the owner printed %q, and left %q", out, u.readFile("team/acl"))
	}
}
