package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// guarded starts a node whose user "guest" is denied a/secret/** and its settings.
func guarded(t *testing.T) *testkit.Server {
	t.Helper()
	return testkit.StartVarve(t, testkit.Storage("a", "a/**", testkit.Config{"complete": true}), testkit.Config{
		"adminspace/permissions/write":          true,
		"transport/auth/usrpwd/dictionary_file": putFile(t, filepath.Join(t.TempDir(), "users"), "admin:one\r\nguest:two\r\n"),
		"access_control": testkit.Config{
			"enabled": true, "default_permission": "allow",
			"rules": []any{map[string]any{
				"id": "no", "permission": "deny", "messages": []string{"put", "delete", "query", "reply"},
				"key_exprs": []string{"a/secret/**", "@/*/router/config/**"},
			}, map[string]any{
				"id": "deaf", "permission": "deny", "messages": []string{"declare_subscriber"}, "key_exprs": []string{"a/unheard/**"},
			}},
			"subjects": []any{map[string]any{"id": "guests", "usernames": []string{"guest"}}},
			"policies": []any{map[string]any{"rules": []string{"no", "deaf"}, "subjects": []string{"guests"}}},
		},
	})
}

func TestRESTTakesTheUsersAndRulesOfLinks(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	as := func(credentials, request, body string, want int) string {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		status, answer := s.HTTP(method, path, body, "Content-Type", "text/plain",
			"Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)))
		if status != want {
			t.Errorf("%s as %s: status %d, want %d: %s", request, credentials, status, want, answer)
		}
		return answer
	}
	answers(t, s, "GET /@varve/ready", "", 200)
	answers(t, s, "GET /@varve/status", "", 401)
	answers(t, s, "GET /", "", 401)
	answers(t, s, "GET /@varve/console/keys", "", 401)
	answers(t, s, "PUT /a/open", "x", 401)
	as("admin:two", "GET /a/**", "", 401)
	as("nobody:", "GET /a/**", "", 401)

	as("admin:one", "PUT /a/secret/k", "hidden", 200)
	as("guest:two", "PUT /a/open", "shown", 200)
	for _, request := range []string{
		"PUT /a/secret/k", "PUT /a/secret/k?_acks=0", "DELETE /a/**", "PUT /a/*/k?_acks=1", "DELETE /@/local" + storagesSetting + "/a",
	} {
		as("guest:two", request, "x", 403)
	}
	for _, path := range []string{"/a/**", "/a/**?_complete=1", "/a/**?_format=csv", "/a/**?_format=jsonl"} {
		if answer := as("guest:two", "GET "+path, "", 200); strings.Contains(answer, "hidden") || !strings.Contains(answer, "shown") {
			t.Errorf("%s gave %s", path, answer)
		}
	}
	as("guest:two", "GET /a/**?_format=xml", "", 400)
	for user, seesFolder := range map[string]bool{"guest:two": false, "admin:one": true} {
		listing := as(user, "GET /@varve/console/keys?prefix=a/", "", 200)
		if strings.Contains(listing, "a/secret/") != seesFolder || !strings.Contains(listing, "a/open") {
			t.Errorf("the console lists %s for %s", listing, user)
		}
	}
	as("admin:one", "PUT /a/secret/"+strings.Repeat("k", 40_000)+"?_acks=0", "too long to store", 200)
	for user, withheld := range map[string]bool{"guest:two": true, "admin:one": false} {
		status := as(user, "GET /@varve/status", "", 200)
		if !strings.Contains(status, "last_error") || strings.Contains(status, "withheld by access control") != withheld {
			t.Errorf("%s is shown %s", user, status)
		}
	}
	equal(t, as("admin:one", "GET /a/secret/k?_raw", "", 200), "hidden")
}

func TestEventStreamsFollowTheAccessRules(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	send := func(user, password, method, path string, status int) *http.Response {
		t.Helper()
		request := must.Get(http.NewRequestWithContext(t.Context(), method, s.URL+path, nil))
		request.SetBasicAuth(user, password)
		request.Header.Set("Accept", "text/event-stream")
		response := must.Get((&http.Client{Timeout: 2 * testkit.Patience}).Do(request))
		t.Cleanup(func() { _ = response.Body.Close() })
		if response.StatusCode != status {
			t.Fatalf("%s %s as %s: %s, want %d", method, path, user, response.Status, status)
		}
		return response
	}
	send("guest", "wrong", "GET", "/a/**", 401)
	send("guest", "two", "GET", "/a/unheard/k", 403)
	guest, prying, admin := send("guest", "two", "GET", "/a/**", 200), send("guest", "two", "GET", "/a/secret/*", 200), send("admin", "one", "GET", "/a/**", 200)
	for _, path := range []string{"/a/secret/k", "/a/secret/k?_acks=0", "/a/secret/*", "/a/open"} {
		send("admin", "one", "PUT", path, 200)
		send("admin", "one", "DELETE", path, 200)
	}
	s.Stop()
	heard := func(stream *http.Response) (secret, open int) {
		text := string(must.Get(io.ReadAll(stream.Body)))
		return strings.Count(text, `"a/secret/`), strings.Count(text, `"a/open"`)
	}
	for stream, want := range map[*http.Response][2]int{guest: {0, 2}, prying: {0, 0}, admin: {6, 2}} {
		if secret, open := heard(stream); [2]int{secret, open} != want {
			t.Errorf("%s had %d secret and %d open events, want %v", stream.Request.URL, secret, open, want)
		}
	}
}

func TestBackupNeedsEveryKey(t *testing.T) {
	t.Parallel()
	s, dir := guarded(t), t.TempDir()
	login := func(user, password string) string {
		return "--config=" + putFile(t, filepath.Join(dir, user+".json5"), fmt.Sprintf("{transport: {auth: {usrpwd: {user: %q, password: %q}}}}", user, password))
	}
	admin, guest, file := login("admin", "one"), login("guest", "two"), filepath.Join(dir, "backup")
	fails(t, s.CLI("get", "a/**"), 1, "cannot reach")
	succeeds(t, s.CLI("put", "a/secret/k", "hidden", admin))
	fails(t, s.CLI("backup", file, guest), 1, "access")
	equal(t, len(filesUnder(t, dir)), 3)
	equal(t, succeeds(t, s.CLI("export", "**", guest)), "")
	succeeds(t, s.CLI("backup", file, admin))
}

func TestRESTServesTLS(t *testing.T) {
	t.Parallel()
	authority, err := rig.NewAuthority(t.TempDir())
	equal(t, err, nil)
	certificate, key, err := authority.Issue("varve")
	equal(t, err, nil)
	s := testkit.NewVarve(t, testkit.Config{"plugins/rest/tls": testkit.Config{"certificate": certificate, "private_key": key}})
	equal(t, s.Launch(), nil)

	root, err := os.ReadFile(authority.File)
	equal(t, err, nil)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)
	secure := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	testkit.EventuallyEqual(t, "200 OK", func() string {
		response, err := secure.Get(strings.Replace(s.URL, "http:", "https:", 1) + "/@/local/router")
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return response.Status
	})
	answers(t, s, "GET /a", "", 400, "HTTPS")
}
