package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// browser is a headless Chromium in Kathmandu that blocks third-party cookies.
// Any complaint on its console fails the test.
type browser struct {
	t *testing.T
	// tab takes the input, and document is the tab or a frame that fills it.
	tab, document context.Context
	keyboardOnly  bool
}

// oneBrowser keeps several from starving the tests that measure time.
var oneBrowser sync.Mutex

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on the PATH; `make test` installs it")
	}
	check(t, err)
	oneBrowser.Lock()
	t.Cleanup(oneBrowser.Unlock)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 1000), chromedp.Env("TZ=Asia/Kathmandu"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
		chromedp.Flag("test-third-party-cookie-phaseout", true), chromedp.Flag("site-per-process", true), chromedp.Flag("lang", "en-US"),
	)...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	check(t, chromedp.Do(tab))
	b := &browser{t: t, tab: tab}
	b.watch(tab)
	return b
}

func (b *browser) watch(document context.Context) {
	b.document = document
	listening, stop := context.WithCancel(document)
	messages := chromedp.Console(listening)
	var reader sync.WaitGroup
	reader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// Chromium logs the status of a form that comes back with an error beside a field.
			if m.Type != "debug" && m.Type != "info" && !strings.Contains(m.Text, "responded with a status of 422") {
				b.t.Errorf("the console has: %v", m)
			}
		}
	})
	b.t.Cleanup(func() { stop(); reader.Wait() })
}

// enterFrame turns to the tab's frame from another site.
func (b *browser) enterFrame() {
	b.t.Helper()
	frames := awaitCount(b.t, "frames", 1, func() []*target.Info {
		all, err := chromedp.Targets(b.tab)
		check(b.t, err)
		return slices.DeleteFunc(all, func(info *target.Info) bool { return info.Type != "iframe" })
	})
	frame, leave := chromedp.NewContext(b.tab, chromedp.WithTargetID(frames[0].TargetID), chromedp.WithDetachOnCancel())
	b.t.Cleanup(leave)
	check(b.t, chromedp.Do(frame))
	b.watch(frame)
}

func (b *browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, action))
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
}

func evaluate[T bool | string | []float64](b *browser, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.document, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script))
}

func (b *browser) read(script string) string {
	b.t.Helper()
	text, err := evaluate[string](b, script)
	check(b.t, err)
	return text
}

// await bears with errors, since a page may be on its way.
func (b *browser) await(condition string) {
	b.t.Helper()
	if !poll(func() bool {
		holds, err := evaluate[bool](b, `document.readyState === "complete" && Boolean(`+condition+`)`)
		return err == nil && holds
	}) {
		b.t.Fatalf("gave up waiting for %s on:\n%s", condition, b.read("document.body.innerText"))
	}
}

func (b *browser) awaitText(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// control is a script for the first visible match of a selector that holds text.
func control(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

// reach puts the focus on a control by the Tab key, or else clicks it.
func (b *browser) reach(element string) {
	b.t.Helper()
	b.await(element)
	if b.keyboardOnly {
		for presses := 0; b.read("String(document.activeElement === "+element+")") != "true"; presses++ {
			if presses > 100 {
				b.t.Fatalf("Tab does not reach %s", element)
			}
			b.do(chromedp.KeyEvent(kb.Tab))
		}
		return
	}
	at, err := evaluate[[]float64](b, `{ const e = `+element+`; e.scrollIntoView({block: "center", behavior: "instant"});
		const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2] }`)
	check(b.t, err)
	// A click is routed to a frame by what has been drawn.
	b.read(`window.drawn = false; requestAnimationFrame(() => requestAnimationFrame(() => window.drawn = true)); ""`)
	b.await("window.drawn")
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// press works a link or a button.
func (b *browser) press(selector, text string) {
	b.t.Helper()
	if b.reach(control(selector, text)); b.keyboardOnly {
		b.do(chromedp.KeyEvent(kb.Enter))
	}
}

// fill replaces a field's text.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.reach(control(selector, ""))
	b.read(`document.activeElement.select(); ""`)
	b.do(chromedp.KeyEvent(text))
}

// tick works a box or a radio button. The keyboard does so by key, from the one that Tab stops at.
func (b *browser) tick(selector, tabStop, key string) {
	b.t.Helper()
	if b.keyboardOnly {
		b.reach(control(tabStop, ""))
		b.do(chromedp.KeyEvent(key))
	} else {
		b.reach(control(selector, ""))
	}
	b.await(control(selector, "") + ".checked")
}
