package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// preface meets section 3.2 of the Mozilla Public License: whoever gets the binary
// must be told how to get the source.
const preface = `phx contains the Go modules below, unchanged. The source of each is available under its
own licence, which for some is the Mozilla Public License 2.0. This command fetches it:

    go mod download -json MODULE@VERSION

`

var (
	licenceFile   = regexp.MustCompile(`(?i)^(licen[sc]e|copying|copyright|notice|patents)`)
	licenceFolder = regexp.MustCompile(`(?i)^(third.party.)?licen[sc]es$`)
)

// linked prints, for each package of another's, its module, that one's folder and its own.
const linked = `{{if .Standard}}Go{{"\t"}}{{context.GOROOT}}{{"\t"}}{{.Dir}}` +
	`{{else if not .Module.Main}}{{.Module.Path}}@{{.Module.Version}}{{"\t"}}{{.Module.Dir}}{{"\t"}}{{.Dir}}{{end}}`

// notices returns the licences of the code that is linked in, most of which ask to
// go with a binary.
func notices(tool goTool) ([]byte, error) {
	list, err := tool.run("list", "-deps", "-f", linked, command)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{} // by heading
	for line := range strings.SplitSeq(list, "\n") {
		module, folders, _ := strings.Cut(line, "\t")
		root, dir, _ := strings.Cut(folders, "\t")
		files := os.DirFS(root)
		names, err := licencesOver(files, "."+filepath.ToSlash(strings.TrimPrefix(dir, root)))
		if err != nil {
			return nil, err
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("%s has no licence in %s", module, root)
		}
		for _, name := range names {
			if texts[module+": "+name], err = fs.ReadFile(files, name); err != nil {
				return nil, err
			}
		}
	}
	text := []byte(preface)
	for _, heading := range slices.Sorted(maps.Keys(texts)) {
		text = fmt.Appendf(text, "==== %s\n\n%s\n", heading, texts[heading])
	}
	return text, nil
}

// licencesOver returns those in a package's folder and above it. Code that a module has
// taken from elsewhere keeps its licence beside it.
func licencesOver(module fs.FS, dir string) (names []string, _ error) {
	for dir = path.Clean(dir); ; dir = path.Dir(dir) {
		entries, err := fs.ReadDir(module, dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			switch name := path.Join(dir, entry.Name()); {
			case entry.IsDir() && licenceFolder.MatchString(entry.Name()):
				within, _ := fs.Glob(module, name+"/*") // the pattern is valid
				names = append(names, within...)
			case !entry.IsDir() && licenceFile.MatchString(entry.Name()) && path.Ext(name) != ".go":
				names = append(names, name)
			}
		}
		if dir == "." {
			return names, nil
		}
	}
}
