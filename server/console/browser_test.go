package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// browser is a headless Chromium with one tab.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu sync.Mutex
	// faults are uncaught exceptions and breaches of the content security policy.
	faults   []string
	requests []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	if testing.Short() {
		t.Skip("the browser tests run without -short")
	}
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Chromium (on Debian: apt-get install chromium): %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testkit.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it cannot start as root otherwise
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, cancel := context.WithTimeout(context.Background(), 3*testkit.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b := &browser{t: t}
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(b.observe))
	t.Cleanup(cancel)
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

// openConsole opens a page of the console. The test fails if any page throws,
// breaks the policy or asks another server for anything.
func openConsole(t *testing.T, s *testkit.Server, fragment string) *browser {
	t.Helper()
	b := startBrowser(t)
	t.Cleanup(func() {
		if t.Failed() {
			b.screenshot("failed-" + t.Name())
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			t.Error(fault)
		}
		for _, url := range b.requests {
			if !strings.HasPrefix(url, s.URL+"/") && !strings.HasPrefix(url, "data:") {
				t.Errorf("the console asked for %s", url)
			}
		}
	})
	b.do(chromedp.Navigate(s.URL + "/" + fragment))
	return b
}

func (b *browser) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		details, _ := json.Marshal(e.ExceptionDetails)
		b.faults = append(b.faults, string(details))
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			b.faults = append(b.faults, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	}
}

// asked reports whether the URL of any request so far contained text.
func (b *browser) asked(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.requests, func(url string) bool { return strings.Contains(url, text) })
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must.Pass(b.t, chromedp.Do(b.ctx, steps...))
}

// eval runs a script, in which each %s is an argument as JSON.
func eval[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	for i, arg := range args {
		text, err := json.Marshal(arg)
		must.Pass(b.t, err)
		args[i] = text
	}
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	must.Pass(b.t, err)
	return result
}

// texts returns the text of each visible element that a CSS selector finds.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, `[...document.querySelectorAll(%s)].filter((e) => e.checkVisibility()).map((e) => e.textContent)`, selector)
}

// await waits for an element whose text contains text.
func (b *browser) await(selector, text string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		if texts := b.texts(selector); !slices.ContainsFunc(texts, func(s string) bool { return strings.Contains(s, text) }) {
			return fmt.Errorf("no %s has %q: found %.300q, in %.600q", selector, text, texts, b.texts("main"))
		}
		return nil
	})
}

// awaitAll waits until the elements have exactly these texts.
func (b *browser) awaitAll(selector string, texts ...string) {
	b.t.Helper()
	testkit.EventuallyEqual(b.t, append([]string{}, texts...), func() []string { return b.texts(selector) })
}

type box struct{ X, Y, Width, Height float64 }

// locate scrolls to the first element whose text contains text.
func (b *browser) locate(selector, text string) box {
	b.t.Helper()
	b.await(selector, text)
	return eval[box](b, `{
		const e = [...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && e.textContent.includes(%s));
		e.scrollIntoView({block: "nearest"});
		const {x, y, width, height} = e.getBoundingClientRect();
		({X: x, Y: y, Width: width, Height: height})
	}`, selector, text)
}

func (b *browser) click(selector, text string) {
	b.t.Helper()
	at := b.locate(selector, text)
	b.do(chromedp.MouseClickXY(at.X+at.Width/2, at.Y+at.Height/2))
}

// press sends each key's text with its keydown, as a keyboard does. Sent apart,
// as by chromedp.KeyEvent, it is typed even if the page has taken the key.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range strings.Join(keys, "") {
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			must.Pass(b.t, err)
		}
	}
}

// visit moves within the console, without loading it again.
func (b *browser) visit(page, subject string) {
	b.t.Helper()
	eval[string](b, `new Promise((done) => {
		addEventListener("hashchange", () => done(""), {once: true});
		location.hash = "#/" + %s + "/" + encodeURIComponent(%s);
	})`, page, subject)
}

// download clicks a link, and returns the file that the browser saves.
func (b *browser) download(link, name string) string {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir,
	})
	must.Pass(b.t, err)
	b.click("a[download]", link)
	var content []byte
	testkit.Eventually(b.t, func() (err error) {
		if content, err = os.ReadFile(filepath.Join(dir, name)); err == nil && len(content) == 0 {
			err = fmt.Errorf("%s is empty", name)
		}
		return err
	})
	return string(content)
}

// screenshot saves a picture in the folder $VARVE_SCREENSHOTS, if that is set.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("VARVE_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must.Pass(b.t, err)
		must.Pass(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}
