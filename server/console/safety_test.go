package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

func TestStoredMarkupStaysText(t *testing.T) {
	const (
		script = `<script>document.documentElement.setAttribute("ran", "")</script>`
		page   = `<b id="stored">bold</b>` + script
		key    = `m/<b id=stored>"bold"`
		ran    = `document.documentElement.hasAttribute("ran")`
	)
	s := testkit.Serve(t, "--store", "m/**", "--history")
	store(t, s, value(key, page, page), value("m/page", "text/html", page),
		value("m/json", "application/json", fmt.Sprintf("{%q:%[1]q}", page)),
		value("m/svg", "image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">`+script+`</svg>`))
	b := openConsole(t, s, "")
	b.await(treeRows, key[len("m/"):])
	for _, view := range []struct{ page, subject, selector, text string }{
		{"query", "m/**", "td code", page},
		{"key", key, ".facts", page},
		{"key", "m/page", shown, page},
		{"key", "m/json", ".json-name", "<b id="},
		{"key", "m/svg", `.picture img[src^="data:"]`, ""},
		{"query", "m/*?_last=<b id=stored>", ".failure", "<b id=stored>"},
	} {
		b.visit(view.page, view.subject)
		b.await(view.selector, view.text)
		if eval[bool](b, ran+` || !!document.getElementById("stored")`) {
			t.Errorf("the page of %s took text for markup", view.subject)
		}
	}

	// The policy would hold even if a view did try.
	b = startBrowser(t)
	b.do(chromedp.Navigate(s.URL))
	if got := eval[string](b, `try { document.body.innerHTML = "<b>" } catch (e) { e.name }`); got != "TypeError" {
		t.Errorf("a string was parsed as markup: %s", got)
	}
	for _, path := range []string{"/m/page?_raw", "/m/svg?_raw", "/m/page"} {
		b.do(chromedp.Navigate(s.URL + path))
		if eval[bool](b, ran+` || origin !== "null"`) {
			t.Errorf("%s ran, or has the node's origin", path)
		}
	}
}

func TestAnotherSiteCanNeitherReadNorWrite(t *testing.T) {
	s := testkit.Serve(t, "--store", "own/**")
	store(t, s, text("own/note", "private"), value("own/code", "text/javascript", `window.loaded = true`),
		value("own/picture", "image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>`))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href="%s/#/key/own/note">console</a>`, s.URL)
	}))
	defer site.Close()
	b := startBrowser(t)
	b.do(chromedp.Navigate(site.URL))

	got := eval[[]string](b, `(async (node) => {
		const got = [];
		const attempt = (name, promise) => promise.then(() => got.push(name), () => {});
		const load = (e) => new Promise((onload, onerror) => document.body.append(Object.assign(e, {onload, onerror})));
		const element = (tag, path) => Object.assign(document.createElement(tag), {src: node + path});
		for (const path of ["/own/note", "/own/**?_format=csv", "/@varve/console/keys", "/@varve/status"]) await attempt(path, fetch(node + path));
		for (const method of ["PUT", "DELETE"]) await attempt(method, fetch(node + "/own/note", {method, body: "changed"}));
		await fetch(node + "/own/note?_op=put", {method: "POST", mode: "no-cors", body: "changed"}).catch(() => {});
		await attempt("script", load(element("script", "/own/code?_raw")));
		await attempt("image", load(element("img", "/own/picture?_raw")));
		await attempt("this site", fetch("/"));
		return got;
	})(%s)`, s.URL)
	if strings.Join(got, ",") != "this site" {
		t.Errorf("another site succeeded with %q", got)
	}
	eval[string](b, `new Promise((done) => document.body.append(Object.assign(document.createElement("iframe"), {src: %s, onload: () => done("")})))`, s.URL)
	if b.asked("app.js") {
		t.Error("the console loaded in another site's frame")
	}
	expectValue(t, s, "own/note", "private")

	// A plain link to the console does work.
	link := b.locate("a", "console")
	_, err := chromedp.RunResponse(b.ctx, chromedp.MouseClickXY(link.X+link.Width/2, link.Y+link.Height/2))
	must.Pass(t, err)
	b.awaitAll(shown, "private")
}
