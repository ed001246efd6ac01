package rest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/varve-io/varve/server/config"
)

func TestGuard(t *testing.T) {
	local := config.HTTP{Address: "127.0.0.1:8000"}
	open := config.HTTP{Address: "0.0.0.0:8000"}
	friendly := config.HTTP{Address: "0.0.0.0:8000", Origins: []string{"http://app.example"}, Hosts: []string{"Data.Example"}}
	for _, c := range []struct {
		cfg     config.HTTP
		request string // URL, then pairs of header and value
		admit   bool
	}{
		{local, "http://127.0.0.1:8000/k", true},
		{local, "http://[::1]:8000/k Origin http://[::1]:8000", true},
		{local, "http://localhost:8000/k Sec-Fetch-Site same-origin", true},
		{local, "http://localhost:8000/k Origin http://localhost:3000", false},
		{local, "http://localhost:8000/k Origin null", false},
		{local, "http://localhost:8000/k Sec-Fetch-Site cross-site", false},
		{local, "http://localhost:8000/k Sec-Fetch-Site same-site Sec-Fetch-Dest document", false},
		{local, "http://localhost:8000/ Sec-Fetch-Site cross-site Sec-Fetch-Dest document", true},
		{local, "http://localhost:8000/ Sec-Fetch-Site cross-site Sec-Fetch-Dest iframe", false},
		{local, "http://other.example:8000/k", false},
		{open, "http://data.example:8000/k User-Agent curl/8", true},
		{open, "http://data.example:8000/k Accept-Language * Sec-Fetch-Mode cors", true},
		{open, "http://data.example:8000/k User-Agent curl/8 Accept-Language *", false},
		{open, "http://data.example:8000/k Origin http://data.example:8000", false},
		{open, "http://gateway.local:8000/k Accept-Language en", true},
		{friendly, "http://data.example:8000/k Origin http://app.example Sec-Fetch-Site cross-site", true},
		{friendly, "http://data.example:8000/k Origin http://app.example.org", false},
	} {
		words := strings.Fields(c.request)
		r := httptest.NewRequest(http.MethodGet, words[0], nil)
		for i := 1; i < len(words); i += 2 {
			r.Header.Set(words[i], words[i+1])
		}
		response := http.Header{}
		if err := newGuard(c.cfg).admit(response, r); (err == nil) != c.admit {
			t.Errorf("%s on %s: got %v", c.request, c.cfg.Address, err)
		}
		if shared := response.Get("Access-Control-Allow-Origin") != ""; shared != (c.admit && c.cfg.Origins != nil) {
			t.Errorf("%s: got the headers %v", c.request, response)
		}
	}
}
