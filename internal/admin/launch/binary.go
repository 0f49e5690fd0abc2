package launch

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/host/child"
)

// Binaries are builds of phx, by platforms such as "linux/amd64". They are kept
// open, so that every host gets the same even if a file is replaced meanwhile.
type Binaries map[string]*os.File

// OpenBinaries opens the builds at paths, and the running program unless one of
// them is for its platform.
func OpenBinaries(paths []string) (Binaries, error) {
	b := Binaries{}
	for _, path := range paths {
		if err := b.open(path); err != nil {
			b.Close()
			return nil, err
		}
	}
	if own := runtime.GOOS + "/" + runtime.GOARCH; b[own] == nil {
		var err error
		if b[own], err = child.OpenSelf(); err != nil {
			b.Close()
			return nil, fmt.Errorf("read this program, to copy it: %w", err)
		}
	}
	return b, nil
}

func (b Binaries) open(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	info, err := buildinfo.Read(f)
	if err != nil || !strings.HasSuffix(info.Path, "/cmd/phx") {
		f.Close()
		return fmt.Errorf("%s is no build of phx", path)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	platform := settings["GOOS"] + "/" + settings["GOARCH"]
	if other := b[platform]; other != nil {
		f.Close()
		return fmt.Errorf("%s and %s are both for %s: give one of them", other.Name(), path, platform)
	}
	b[platform] = f
	return nil
}

// Close closes the files.
func (b Binaries) Close() {
	for _, f := range b {
		f.Close()
	}
}

// goArch has the machines that uname and Go name differently.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "i386": "386", "i686": "386",
	"armv6l": "arm", "armv7l": "arm", "loongarch64": "loong64",
}

// forHost returns the build for a host, given what `uname -s -m` prints there.
func (b Binaries) forHost(uname string) (*io.SectionReader, error) {
	system, machine, ok := strings.Cut(uname, " ")
	if !ok {
		return nil, fmt.Errorf("cannot tell its platform: `uname -s -m` prints %q there", uname)
	}
	goos, goarch := strings.ToLower(system), cmp.Or(goArch[machine], machine)
	f := b[goos+"/"+goarch]
	if f == nil {
		return nil, fmt.Errorf("it is %s/%s, and phx is at hand only for %s: build it with CGO_ENABLED=0 GOOS=%[1]s GOARCH=%[2]s, and pass that with --binary",
			goos, goarch, strings.Join(slices.Sorted(maps.Keys(b)), ", "))
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(f, 0, info.Size()), nil
}
