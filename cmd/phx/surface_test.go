package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const surfaceFile = "testdata/surface.txt"

var addToSurface = flag.Bool("add-to-surface", false, "add the new verbs, flags and JSON fields to "+surfaceFile)

// printed is what the verbs print with --json.
var printed = map[string]result{
	"bench": benchResult{}, "cancel": cancelResult{}, "cp": copyResult{}, "doctor": doctorResult{},
	"cp NODE:PATH": collectResult{}, "events": eventLine{}, "jobs": jobsResult{},
	"exec": execEnd{}, "exec, logs": outputLine{}, "launch": launchResult{}, "leave": leaveResult{},
	"new": newResult{}, "ping": pingResult{}, "rendezvous": rendezvousResult{}, "routes": routesResult{},
	"run --detach": detachResult{}, "run heat": heatResult{}, "run lu": luResult{}, "run qsort": qsortResult{},
	"run PROGRAM": programResult{}, "start, join": membership{}, "status": statusResult{}, "stop": stopResult{},
	"token": tokenResult{}, "ui": uiResult{}, "version": versionResult{}, "why": whyResult{},
}

// jsonFields returns a line for each value within t.
func jsonFields(path string, t reflect.Type) (lines []string) {
	if t == reflect.TypeFor[time.Time]() {
		return []string{path + " time"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return jsonFields(path, t.Elem())
	case reflect.Slice:
		return jsonFields(path+"[]", t.Elem())
	case reflect.Map:
		return jsonFields(path+"{}", t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
			case f.Anonymous && name == "":
				lines = append(lines, jsonFields(path, f.Type)...)
			case f.IsExported() && name != "-":
				lines = append(lines, jsonFields(path+"."+cmp.Or(name, f.Name), f.Type)...)
			}
		}
		return lines
	}
	return []string{path + " " + t.Kind().String()}
}

func surface() (lines []string) {
	eachVerb(newRoot(), func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				lines = append(lines, fmt.Sprintf("%s --%s=%s", cmd.CommandPath(), f.Name, f.DefValue))
			}
			if f.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand)
			}
		})
	})
	for verb, r := range printed {
		lines = append(lines, jsonFields("JSON of "+verb+": ", reflect.TypeOf(r))...)
	}
	slices.Sort(lines)
	return lines
}

// Scripts rely on each line of the file: a verb, a flag with its default, or a JSON field.
func TestTheSurfaceOnlyGrows(t *testing.T) {
	text, err := os.ReadFile(surfaceFile)
	if err != nil {
		t.Fatal(err)
	}
	present := surface()
	added := slices.Clone(present)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if added = slices.DeleteFunc(added, func(other string) bool { return other == line }); !slices.Contains(present, line) {
			t.Errorf("this is gone or has changed: %s", line)
		}
	}
	if len(added) > 0 && *addToSurface && !t.Failed() {
		if err := os.WriteFile(surfaceFile, []byte(strings.Join(present, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these would be kept for good; if they should, run go test ./cmd/phx -add-to-surface:\n%s", strings.Join(added, "\n"))
	}
}
