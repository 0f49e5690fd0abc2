// Package docs has the manual, and tests that keep it true.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/phx-grid/phx/"

func read(t *testing.T, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.ToSlash(path)] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	if len(texts) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	return texts
}

// The programs have tests of their own, which run with the rest.
func TestTheGuidesQuoteTheirPrograms(t *testing.T) {
	const scaffold = "../internal/admin/scaffold/"
	for page, folders := range map[string][]string{
		"guides/tutorial.md":       {scaffold + "primes"},
		"guides/tasks.md":          {scaffold + "collatz"},
		"guides/ranks.md":          {scaffold + "rod", "../examples/halo"},
		"guides/spaces.md":         {"../examples/*"},
		"guides/programs.md":       {scaffold + "primes"},
		"reference/collectives.md": {"../vnode/cell/collective"},
	} {
		var program strings.Builder
		for _, folder := range folders {
			for _, source := range read(t, folder+"/*.go") {
				program.WriteString(source)
			}
		}
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page)[page], -1)
		if len(blocks) == 0 {
			t.Fatalf("%s has no code", page)
		}
		for _, block := range blocks {
			if !strings.Contains(program.String(), block[1]) {
				t.Errorf("the program of %s does not have\n%s", page, block[1])
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for _, pattern := range []string{"*.md", "*/*.md", "../*.md"} {
		for path, page := range read(t, pattern) {
			for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
				target, anchor := path, match[2]
				if match[1] != "" {
					target = filepath.ToSlash(filepath.Join(filepath.Dir(path), match[1]))
				}
				if _, err := os.Stat(target); err != nil {
					t.Errorf("%s: %v", path, err)
				} else if anchor != "" && !slices.Contains(anchors(read(t, target)[target]), anchor) {
					t.Errorf("%s: %s has no heading #%s", path, target, anchor)
				}
			}
		}
	}
}

func TestTheSourcesThatTheManualNamesExist(t *testing.T) {
	source := regexp.MustCompile("`((?:apps|cmd|discovery|internal|routing|vnode)/[a-z0-9_/.]+)`")
	for _, pattern := range []string{"*.md", "*/*.md", "../*.md"} {
		for path, page := range read(t, pattern) {
			for _, match := range source.FindAllStringSubmatch(page, -1) {
				if _, err := os.Stat(filepath.Join("..", match[1])); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
		}
	}
}

// Words are counted as by wc -w.
func TestTheManualStaysShort(t *testing.T) {
	const maxWords = 30_000
	words := 0
	for _, pattern := range []string{"*.md", "*/*.md", "../README.md"} {
		for _, page := range read(t, pattern) {
			words += len(strings.Fields(page))
		}
	}
	if words > maxWords {
		t.Errorf("the manual and the README have %d words, and may have %d", words, maxWords)
	}
}

func TestProgramsLinkNoHeavyLibraries(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../phoenix").Output()
	if err != nil || !strings.Contains(string(out), "quic-go") {
		t.Fatalf("go list gave %q: %v", out, err)
	}
	for _, heavy := range []string{"go-libp2p", "prometheus", "cobra", "chromedp"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("package phoenix links %s", heavy)
		}
	}
}
