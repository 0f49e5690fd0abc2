package ui

import (
	"bufio"
	"flag"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/phx-grid/phx/internal/admin/ui/browsertest"
)

var picture = flag.String("picture", "", "run phx demo, and write a picture of its dashboard to this `file`")

// TestTakePicture makes the manual's picture.
func TestTakePicture(t *testing.T) {
	if *picture == "" {
		t.Skip("it needs -picture")
	}
	phx := filepath.Join(t.TempDir(), "phx")
	if out, err := exec.Command("go", "build", "-o", phx, "../../../cmd/phx").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	b := browsertest.Open(t)
	b.Theme("dark")
	b.Do(chromedp.EmulateViewport(1360, 1090, chromedp.EmulateScale(1.5)))

	demo := exec.CommandContext(t.Context(), phx, "demo")
	story, err := demo.StderrPipe()
	if err == nil {
		err = demo.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	first, _ := bufio.NewReader(story).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(first), "dashboard: ")
	if !ok {
		t.Fatalf("the demo began with %q", first)
	}
	b.Do(chromedp.Navigate(url))
	b.Await(`parseInt(texts('#job-figures div:nth-child(2) dd')) >= 90`, "true")
	b.Capture(*picture)
	_, _ = io.Copy(io.Discard, story) // Wait tells how it ended
	if err := demo.Wait(); err != nil {
		t.Errorf("the demo: %v", err)
	}
}
