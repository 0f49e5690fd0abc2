package inspect

import (
	"cmp"
	"runtime/debug"
	"slices"
	"sync"
)

const module = "github.com/phx-grid/phx"

// Version returns the release of phx that this process has, as the command or as a library.
var Version = sync.OnceValue(func() string {
	const unknown = "(devel)"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	own := &info.Main
	if i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }); i >= 0 {
		own = cmp.Or(info.Deps[i].Replace, info.Deps[i])
	}
	return cmp.Or(own.Version, unknown)
})
