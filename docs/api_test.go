package docs

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const apiFile = "api.txt"

var addToAPI = flag.Bool("add-to-api", false, "add the new exported names to "+apiFile)

// TestTheAPIOnlyGrows holds the packages that users import to api.txt. The runtime's
// own parts, under routing and discovery, may change.
func TestTheAPIOnlyGrows(t *testing.T) {
	kept := strings.Split(strings.TrimSpace(read(t, apiFile)[apiFile]), "\n")
	var present []string
	for _, pkg := range publicPackages(t) {
		if name := strings.TrimPrefix(pkg.Path(), module); name != "discovery" && !strings.HasPrefix(name, "routing") {
			present = append(present, describe(pkg, (*types.Package).Name)...)
		}
	}
	for _, line := range kept {
		if !slices.Contains(present, line) {
			t.Errorf("programs may rely on this, which is gone or has changed:\n%s", line)
		}
	}
	added := slices.DeleteFunc(present, func(line string) bool { return slices.Contains(kept, line) })
	switch {
	case len(added) == 0:
	case *addToAPI:
		all := slices.Sorted(slices.Values(append(kept, added...)))
		if err := os.WriteFile(apiFile, []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("these are new, and programs would rely on them; unexport them, or run go test ./docs -add-to-api:\n%s", strings.Join(added, "\n"))
	}
}

func TestNoPublicSignatureNamesAnInternalType(t *testing.T) {
	for _, pkg := range publicPackages(t) {
		for _, line := range describe(pkg, (*types.Package).Path) {
			if strings.Contains(line, "/internal/") {
				t.Error(line)
			}
		}
	}
}

// publicPackages returns those that another module can import.
func publicPackages(t *testing.T) (pkgs []*types.Package) {
	t.Helper()
	list := func(args ...string) []string {
		out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
		if err != nil {
			t.Fatalf("go list %v: %v", args, err)
		}
		return strings.Split(strings.TrimSpace(string(out)), "\n")
	}
	paths := slices.DeleteFunc(list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "../..."), func(path string) bool {
		return strings.Contains(path, "/internal/")
	})
	files := list(append([]string{"-export", "-f", "{{.Export}}"}, paths...)...)
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[slices.Index(paths, path)])
	})
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		pkgs = append(pkgs, pkg)
	}
	return pkgs
}

// parameterName matches what no program relies on.
var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

// describe returns a line for each exported name, field and method.
func describe(pkg *types.Package, qualify types.Qualifier) (lines []string) {
	add := func(name, what string) {
		lines = append(lines, fmt.Sprintf("%s.%s %s", strings.TrimPrefix(pkg.Path(), module), name, what))
	}
	text := func(t types.Type) string {
		return parameterName.ReplaceAllString(types.TypeString(t, qualify), "$1")
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			add(name, fmt.Sprint("const ", text(object.Type()), " = ", object.Val()))
		case *types.Var:
			add(name, "var "+text(object.Type()))
		case *types.Func:
			add(name, text(object.Type()))
		case *types.TypeName:
			if fields, ok := object.Type().Underlying().(*types.Struct); ok {
				add(name, "struct")
				for field := range fields.Fields() {
					if field.Exported() {
						add(name+"."+field.Name(), text(field.Type()))
					}
				}
			} else if open, ok := object.Type().Underlying().(*types.Interface); ok && growing[name] {
				add(name, "interface")
				for method := range open.Methods() {
					add(name+"."+method.Name(), text(method.Type()))
				}
			} else {
				add(name, text(object.Type().Underlying()))
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if method.Obj().Exported() {
					add(name+"."+method.Obj().Name(), text(method.Type()))
				}
			}
		}
	}
	return lines
}

// growing has the interfaces whose comments allow for more methods. A method added
// to any other would break the programs that implement it.
var growing = map[string]bool{"Context": true, "Job": true}
