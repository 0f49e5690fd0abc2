// Package browsertest shows pages in headless Chromium, for tests.
package browsertest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browserPatience bounds a wait for the page. Only a failing test comes near it.
const browserPatience = 60 * time.Second

const windowWidth, windowHeight = 1400, 1080

var screenshots = flag.String("screenshots", "", "write pictures of the tests' pages to this `folder`")

// Tab is a page in headless Chromium. Any error in its console fails the test, and
// so does anything that its policy has blocked.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open starts a browser, or skips the test if there is none.
func Open(t *testing.T) Tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("PHX_TEST_NETNS") != "required" {
		t.Skip("there is no chromium")
	} else if err != nil {
		t.Fatal(err)
	}
	// The defaults keep Chromium off the network, and in its sandbox unless this is root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("the page has thrown %v", e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				t.Errorf("the page has broken its policy: %s", e.Entry.Text)
			}
		}
	}))
	t.Cleanup(closeTab)
	b := Tab{t, ctx}
	b.Do(chromedp.EmulateViewport(windowWidth, windowHeight))
	return b
}

// For returns the same page for a subtest.
func (b Tab) For(t *testing.T) Tab { return Tab{t, b.ctx} }

func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// Theme takes light or dark. It also turns animations off.
func (b Tab) Theme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}})
	if err != nil {
		b.t.Fatal(err)
	}
}

// Value evaluates JavaScript, which may use all(selector) and texts(selector).
func (b Tab) Value(expression string) string {
	b.t.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`{
		const all = selector => [...document.querySelectorAll(selector)];
		const texts = selector => all(selector).map(e => e.textContent).filter(Boolean).join('|');
		String(%s)
	}`, expression)))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return got
}

// Await returns once an expression has a value.
func (b Tab) Await(expression, want string) {
	b.t.Helper()
	deadline := time.Now().Add(browserPatience)
	for tick := time.Tick(25 * time.Millisecond); b.Value(expression) != want; <-tick {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %q, want %q", expression, b.Value(expression), want)
		}
	}
}

// Shows waits until the elements have these texts, with bars between them.
func (b Tab) Shows(selector, want string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("texts(%q)", selector), want)
}

func (b Tab) Capture(path string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(path, png, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// Narrowly calls f while the window is as wide as a phone.
func (b Tab) Narrowly(f func()) {
	b.t.Helper()
	const fitted = `all('#cells').every(c => !c.checkVisibility() || c.width === Math.round(c.getBoundingClientRect().width))`
	b.Do(chromedp.EmulateViewport(390, 1700))
	b.Await(`innerWidth === 390 && `+fitted, "true")
	f()
	b.Do(chromedp.EmulateViewport(windowWidth, windowHeight))
}

// Photograph writes the page in both themes and on a phone, if -screenshots asks for that.
func (b Tab) Photograph(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	prefix := filepath.Join(*screenshots, strings.ReplaceAll(name, " ", "-"))
	for _, scheme := range []string{"dark", "light"} {
		b.Theme(scheme)
		b.Capture(prefix + "-" + scheme + ".png")
	}
	b.Narrowly(func() { b.Capture(prefix + "-narrow.png") })
}
