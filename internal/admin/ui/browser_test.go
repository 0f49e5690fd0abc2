package ui

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browserPatience bounds a wait for the page. Only a failing test comes near it.
const browserPatience = 60 * time.Second

const windowWidth, windowHeight = 1400, 920

// tab is a page in headless Chromium. Any error in its console fails the test, and
// so does anything that its policy has blocked.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) tab {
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
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(windowWidth, windowHeight))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// theme takes light or dark. It also turns animations off.
func (b tab) theme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}})
	if err != nil {
		b.t.Fatal(err)
	}
}

// value evaluates JavaScript, which may use all(selector) and texts(selector).
func (b tab) value(expression string) string {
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

// await returns once an expression has a value.
func (b tab) await(expression, want string) {
	b.t.Helper()
	deadline := time.Now().Add(browserPatience)
	for tick := time.Tick(25 * time.Millisecond); b.value(expression) != want; <-tick {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %q, want %q", expression, b.value(expression), want)
		}
	}
}

// shows waits until the elements have these texts, with bars between them.
func (b tab) shows(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("texts(%q)", selector), want)
}

func (b tab) capture(path string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(path, png, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
