package rest

import (
	"cmp"
	"html"
	"mime"
	"net/http"
	"strings"

	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

// Header values that are shared by all responses, and never changed.
var (
	noSniff = []string{"nosniff"}
	// inert keeps a stored page or SVG from running or loading anything.
	inert = []string{"sandbox; default-src 'none'; style-src 'unsafe-inline'"}
)

// form is one way to write the replies of a query.
type form struct {
	contentType                 []string
	opening, separator, closing string
	// allOrNothing says that its reader would take an ERROR entry for data.
	allOrNothing bool
	append       func([]byte, *netcore.Sample) []byte
}

var (
	jsonForm = form{contentType: []string{"application/json"}, opening: "[", separator: ",", closing: "]", append: samplejson.AppendReply}
	htmlForm = form{contentType: []string{"text/html; charset=utf-8"}, opening: "<dl>\n", closing: "</dl>\n", append: appendHTML}
	rawForm  = form{allOrNothing: true, append: func(b []byte, s *netcore.Sample) []byte { return append(b, s.Payload...) }}
)

func appendHTML(b []byte, s *netcore.Sample) []byte {
	value := strings.ToValidUTF8(string(s.Payload), "\uFFFD")
	return append(b, "<dt>"+html.EscapeString(s.Key)+"</dt>\n<dd>"+html.EscapeString(value)+"</dd>\n"...)
}

// describeRaw turns an encoding into Content-Type and Content-Encoding.
func describeRaw(response http.Header, encoding string) {
	var kept []string
	for part := range strings.SplitSeq(encoding, ";") {
		if compression, ok := strings.CutPrefix(strings.TrimSpace(part), "content-encoding="); ok {
			response.Set("Content-Encoding", compression)
		} else {
			kept = append(kept, part)
		}
	}
	contentType := strings.Join(kept, ";")
	if media, _, err := mime.ParseMediaType(contentType); err != nil || !strings.Contains(media, "/") {
		contentType = ""
	}
	response.Set("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	// Browsers that send no Sec-Fetch-Site must not embed it in another site.
	response.Set("Cross-Origin-Resource-Policy", "same-origin")
}
