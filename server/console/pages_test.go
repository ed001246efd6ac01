package console_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

const (
	treeRows = "#tree .name"
	shown    = ".value pre"
)

func expectValue(t *testing.T, s *testkit.Server, selector, want string) {
	t.Helper()
	testkit.EventuallyEqual(t, want, func() string {
		_, body := s.HTTP(http.MethodGet, "/"+selector+"?_raw", "")
		return body
	})
}

func TestFromEmptyToDeletedByKeyboardAlone(t *testing.T) {
	s := testkit.Serve(t, "--store", "shop/**")
	b := openConsole(t, s, "")
	b.await("aside", "No keys yet")
	b.await("main td", "shop/**")
	b.screenshot("empty")

	b.press("n", "shop/till/open", kb.Tab, "{yes", kb.Tab, kb.Tab, "application/json", kb.Enter)
	b.await("dialog .failure", "not JSON")
	b.screenshot("put")
	b.press(kb.Escape, "n", "shop/till/open", kb.Tab, "yes")
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	b.awaitAll(shown, "yes")
	b.awaitAll("dialog")
	expectValue(t, s, "shop/till/open", "yes")
	b.await("main", "keeps only the newest value")

	// What others write shows without a reload.
	store(t, s, text("shop/till/open", "no"), text("shop/door", "shut"))
	b.awaitAll(shown, "no")
	b.awaitAll(treeRows, "shop", "door", "till", "open")

	b.press("k", kb.ArrowLeft, kb.ArrowLeft)
	b.awaitAll(treeRows, "shop", "door", "till")
	b.press(kb.ArrowUp, kb.Enter)
	b.awaitAll(shown, "shut")
	b.press("e", kb.End, " tight", kb.Tab, kb.Tab, kb.Enter)
	b.awaitAll(shown, "shut tight")
	b.awaitAll("dialog")

	b.press(kb.Delete, kb.Tab, kb.Tab, kb.Enter)
	b.await(".value", "No value")
	b.awaitAll(treeRows, "shop", "till")
	expectValue(t, s, "shop/door", "")

	b.press("n")
	b.do(chromedp.SetValue(chromedp.CSS("dialog [name=key]"), "elsewhere"))
	b.press(kb.Enter)
	b.await("#toasts", "does not store it")

	const background = `getComputedStyle(document.documentElement).backgroundColor`
	light := eval[string](b, background)
	b.press("t")
	b.do(chromedp.Reload())
	if dark := eval[string](b, background); dark == light {
		t.Errorf("the other theme did not outlast a reload: the background is still %s", light)
	}

	s.Kill()
	b.awaitAll("#connection", "Offline")
	b.await("main .failure", "does not answer")
	b.screenshot("offline")
	s.Start()
	b.awaitAll("#connection", "Live")
	b.awaitAll(".failure")
}

func TestValuesShowByTheirEncoding(t *testing.T) {
	var picture bytes.Buffer
	must.Pass(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 48, 32))))
	s := testkit.Serve(t, "--store", "v/**", "--history")
	store(t, s,
		value("v/json", "application/json", `{"id":18446744073709551615,"tags":["a,b",{}],"encoding":"x"}`),
		value("v/bytes", "application/cdr", "\x00\x01varve\xff"),
		value("v/not-text", "text/plain", "\xff\xfe"),
		value("v/not-json", "application/json", "{oops"),
		value("v/schema", "application/json;pose", "[1]"),
		value("v/not-png", "image/png", "oops"),
		text("v/empty", ""), text("v/50% & more; é", "odd"), text("v/a/../json", "dots"))
	b := openConsole(t, s, "")
	for key, want := range map[string]string{
		"v/json":          "{\n  \"id\": 18446744073709551615,\n  \"tags\": [\n    \"a,b\",\n    {}\n  ],\n  \"encoding\": \"x\"\n}",
		"v/bytes":         fmt.Sprintf("000000  %-47s  ··varve·\n", "00 01 76 61 72 76 65 ff"),
		"v/not-text":      fmt.Sprintf("000000  %-47s  ··\n", "ff fe"),
		"v/not-json":      "{oops",
		"v/schema":        "[\n  1\n]",
		"v/50% & more; é": "odd",
		"v/a/../json":     "dots",
	} {
		b.visit("key", key)
		b.awaitAll(shown, want)
	}
	b.visit("key", "v/empty")
	b.await(".value", "The value is empty")
	b.visit("key", "v/not-png")
	b.await(".value .failure", "cannot show")
	b.await("main", "1 sample")
	b.click(".segments button", "Hex")
	b.await(shown, "6f 6f 70 73")
	b.screenshot("hex")

	file := filepath.Join(t.TempDir(), "map.png")
	must.Pass(t, os.WriteFile(file, picture.Bytes(), 0o600))
	b.click("#put", "")
	b.press("map")
	b.do(chromedp.SetUploadFiles("dialog [type=file]", []string{file}))
	b.click("dialog button", "Put")
	testkit.EventuallyEqual(t, 48, func() int { return eval[int](b, `document.querySelector(".picture img")?.naturalWidth ?? 0`) })
	if b.download("Download", "map.png") != picture.String() {
		t.Error("the download is not the file that was put")
	}
}

func TestSelectorBoxAndCSV(t *testing.T) {
	s := testkit.Serve(t, "--store", "n/**")
	store(t, s, append(numbered("n/%04d", 1200), text("n/sum", "=1+1"))...)
	b := openConsole(t, s, "")
	b.press("/", "n/*?value>=2;value<5", kb.Enter)
	b.awaitAll("main td .key", "n/0002", "n/0003", "n/0004")
	b.press(kb.Escape, "/", "n/*?_time=[soon..]", kb.Enter)
	b.await("main .failure", `invalid time "soon"`)
	b.press(kb.Escape, "/", "none/**", kb.Enter)
	b.await("main", "Nothing matches")

	b.press(kb.Escape, "/", "n/**", kb.Enter)
	b.await("main h2", "The first 500 samples")
	b.screenshot("selector")
	lines := strings.Split(strings.TrimSpace(b.download("CSV", "varve.csv")), "\n")
	if len(lines) != 1202 || !strings.HasPrefix(lines[0], "key,value,") || !strings.HasPrefix(lines[1201], "n/sum,'=1+1,") {
		t.Errorf("the CSV has %d lines, from %q to %q", len(lines), lines[0], lines[len(lines)-1])
	}

	b.click("main button", "Delete")
	b.press(kb.Enter)
	b.await("dialog .failure", "Type n/** to confirm")
	expectValue(t, s, "n/sum", "=1+1")
	b.press("n/**", kb.Enter)
	b.await("main", "Nothing matches")
	b.await("aside", "No keys yet")
}

func TestHistoryCharts(t *testing.T) {
	s := testkit.Serve(t, "--store", "fleet/**", "--history")
	store(t, s, fleet()...)
	b := openConsole(t, s, "#/key/fleet/bot-1/battery")
	b.await("main small", "8,280 samples, as mean and range per 5 min")
	b.await("#tree [aria-selected=true]", "battery")
	b.screenshot("console")
	chart := b.locate(".chart", "")
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, chart.X+chart.Width*0.4, chart.Y+100))
	b.await(".tip", "from 0.")
	b.screenshot("history")
	b.press("t")
	b.screenshot("history-dark")
	if !b.asked("_agg%3Dmean") {
		t.Error("a long range must be aggregated by the node")
	}

	b.do(chromedp.DragAndDropXY(chart.X+400, chart.Y+100, chart.X+420, chart.Y+100))
	b.await(".segments [aria-pressed=true]", "Custom")
	b.awaitAll(".chart .band")
	b.await(".chart .area", "")
	b.screenshot("zoomed")

	store(t, s, aged(text("fleet/odometer", "1"), 900*time.Hour), aged(text("fleet/odometer", "2"), 50*time.Hour))
	b.visit("key", "fleet/odometer")
	b.await(".segments [aria-pressed=true]", "7d")
	b.awaitAll("td code", "2")

	// Known samples, so that the chart's figures can be checked.
	var steps []backends.Event
	for i, age := range []time.Duration{3 * time.Hour, 30 * time.Minute, 20 * time.Minute, 10 * time.Minute} {
		steps = append(steps, aged(text("fleet/steps", fmt.Sprint(10*(i+1))), age))
	}
	// "All" must hold a first sample that lies just short of a millisecond.
	steps[0].Timestamp = testkit.Stamp(steps[0].Timestamp.Time.UTC().Truncate(time.Second).Add(-time.Nanosecond))
	store(t, s, steps...)
	b.visit("key", "fleet/steps")
	b.await("main small", "4 samples")
	b.click(".segments button", "5m")
	b.await("main", "No samples in this range")
	b.click(".segments button", "1h")
	b.await("main small", "3 samples")
	b.do(chromedp.Focus(".chart"))
	b.press(kb.Home)
	b.awaitAll(".tip strong", "20")
	b.press(kb.ArrowRight)
	b.awaitAll(".tip strong", "30")
	store(t, s, text("fleet/steps", "50"))
	b.awaitAll("td code", "50", "40", "30", "20")
	b.click("tr:last-child button", "")
	b.awaitAll(shown, "20")
	if csv := b.download("CSV", "varve.csv"); strings.Count(csv, "fleet/steps") != 4 {
		t.Errorf("the CSV of the range is %q", csv)
	}

	b.visit("", "")
	b.await(".tile", "Keys")
	b.screenshot("overview")
	b.do(chromedp.EmulateViewport(390, 900))
	b.visit("key", "fleet/bot-1/battery")
	b.await(".chart", "")
	b.screenshot("narrow")
	if width := eval[int](b, `document.documentElement.scrollWidth`); width > 390 {
		t.Errorf("on a phone the page is %d pixels wide", width)
	}
}

func TestTreeLoadsOnlyWhatIsInSight(t *testing.T) {
	s := testkit.Serve(t, "--store", "big/**", "--volume", "memory")
	store(t, s, slices.Concat(numbered("big/flat/%05d", 20_000), numbered("big/deep/%05d/x", 100))...)
	b := openConsole(t, s, "")
	b.awaitAll(treeRows, "big", "deep", "flat")
	b.press("k", kb.End, kb.ArrowRight)
	b.await(treeRows, "00000")
	b.press(kb.End)
	b.await(treeRows, "00199")
	testkit.Eventually(t, func() error {
		b.press(kb.PageDown)
		if rows := b.texts(treeRows); len(rows) > 40 || rows[0] < "00450" {
			return fmt.Errorf("the tree shows %q", rows)
		}
		return nil
	})
	if b.asked("flat%2F01") {
		t.Error("the tree loaded pages that were never in sight")
	}

	b.press("f", "big/flat/1234")
	b.await(treeRows, "big/flat/12349")
	b.press(kb.ArrowDown, kb.ArrowDown, kb.Enter)
	b.awaitAll(shown, "12341")
	b.press("f", "nothing")
	b.await("aside", "No such key")
}

func TestReplicationViewFollowsACut(t *testing.T) {
	replica := testkit.Storage("shop", "shop/**", testkit.Config{
		"replication": testkit.Config{"interval": 1, "sub_intervals": 2, "hot": 60, "warm": 540, "propagation_delay": 20},
	})
	near := testkit.StartVarve(t, replica)
	testkit.StartVarve(t, replica, testkit.Connect(near.Endpoint))
	link := testkit.StartRelay(t, near.Address)
	far := testkit.StartVarve(t, replica, testkit.Connect(link.Endpoint))
	store(t, near, aged(text("shop/cold", "1"), time.Hour), aged(text("shop/warm", "1"), 3*time.Minute), text("shop/hot", "1"))
	b := openConsole(t, near, "#/replication")
	b.await("main .badge", "3 replicas aligned")
	b.await(".legend", "older than 10 min")
	b.awaitAll(".era.differs")

	link.Cut()
	b.await("main .badge", "1 of 3 unreachable")
	b.screenshot("replication-cut")
	store(t, far, numbered("shop/missed/%d", 60_000)...)
	link.Throttle(10_000)
	link.Heal()
	b.await(".verdict", "of about")
	b.await(".replica:has(progress[value]) .cold.differs", "")
	b.await(".replica:has(progress[value]) .warm.same", "")
	b.screenshot("replication")
	link.Throttle(0)
	b.await("main .badge", "3 replicas aligned")
	b.await(".verdict", "60,003 keys")
}
