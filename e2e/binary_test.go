//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// binDir holds the binary that all the tests share, once one has asked for it.
var binDir string

func TestMain(m *testing.M) {
	// Most tests spend most of their time waiting for a time-out or a failure to be
	// noticed, so one for each CPU would leave those idle. -parallel still overrides it.
	if err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+10)); err != nil {
		panic(err)
	}
	code := m.Run()
	if binDir != "" {
		_ = os.RemoveAll(binDir) // it is under the system's temporary folder
	}
	os.Exit(code)
}

var buildPhx = sync.OnceValues(func() (path string, err error) {
	if err := noteSources(".."); err != nil {
		return "", err
	}
	if binDir, err = os.MkdirTemp("", "phx-e2e-"); err != nil {
		return "", err
	}
	path = filepath.Join(binDir, "phx")
	if out, err := goBuild("-tags=e2e", "-o", path, "../cmd/phx").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build phx: %w\n%s", err, out)
	}
	return path, nil
})

// goBuild leaves out the debugging information, so that a binary links sooner, and there is less to copy.
func goBuild(args ...string) *exec.Cmd {
	return exec.Command("go", append([]string{"build", "-ldflags=-s -w"}, args...)...)
}

// noteSources looks at every source file. go test notes the files that a test
// looks at, and would otherwise report a cached result for a changed binary.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch ext := filepath.Ext(path); {
		case err != nil:
		case entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir
		case ext == ".go" || ext == ".s" || ext == ".mod":
			_, err = os.Stat(path)
		}
		return err
	})
}
