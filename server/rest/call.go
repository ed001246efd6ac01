package rest

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
)

const (
	// clientStall is how long a client may send or read nothing mid-request.
	clientStall = 30 * time.Second
	// bodyStep is the most that a body's claimed length reserves at first.
	bodyStep = 64 << 10
	// bodyTrust is how many times what has come of a body may be reserved for the rest.
	bodyTrust = 16
	// maxBodies is how many bodies of the largest size a node holds at once.
	maxBodies = 4
)

// call is one request on a key.
type call struct {
	*Handler
	w http.ResponseWriter
	r *http.Request
	*caller
	// unconsolidated says that replies are sent on as they come, so their link waits.
	unconsolidated bool
	// reserved is its body's share of Handler.bodyBytes.
	reserved int64
}

// target returns the request's key expression and its Zenoh parameters.
func (c *call) target() (key string, parameters selector.Parameters, err error) {
	key = strings.TrimPrefix(c.r.URL.Path, "/")
	if key == "" {
		return "", "", statusError{http.StatusNotFound, "name a key, such as /demo/example"}
	}
	if rest, ok := strings.CutPrefix(key, "@/local"); ok && (rest == "" || rest[0] == '/') {
		key = "@/" + c.session.ID().String() + rest
	}
	if err := keyexpr.Validate(key); err != nil {
		return "", "", fault.Invalid.Errorf("%w", err)
	}
	parameters, err = decodeQuery(c.r.URL.RawQuery)
	return key, parameters, err
}

// queryItem matches one parameter, still encoded. A separator between the quotes
// of a value is text.
var queryItem = regexp.MustCompile(`(?i)[^&;]*?(?:[=<>]|%3[C-E])(?:%20)*(?:"|%22)(?:(?:\\|%5C)(?:%22|%5C|.)|.)*?(?:"|%22)[^&;]*|[^&;]+`)

// decodeQuery turns a query string into parameters. A "+" stays a plus, as in
// a UTC offset.
func decodeQuery(query string) (selector.Parameters, error) {
	if !strings.ContainsAny(query, "&%") {
		return selector.Parameters(query), nil
	}
	items := queryItem.FindAllString(query, -1)
	for i, raw := range items {
		if strings.IndexByte(raw, '=') == len(raw)-1 {
			raw = raw[:len(raw)-1] // form encoders end a filter with "="
		}
		item, err := url.PathUnescape(raw)
		if err != nil {
			return "", fault.Invalid.Errorf("query string: %w; write a percent sign as %%25", err)
		}
		if key, ok := strings.CutPrefix(item, "_after="); ok && strings.HasPrefix(raw, "_after=") && strings.Contains(key, ";") && key[0] != '"' {
			item = "_after=" + selector.Quote(key)
		}
		items[i] = item
	}
	return selector.Parameters(strings.Join(items, ";")), nil
}

func (c *call) options(parameters selector.Parameters) (selector.Options, error) {
	if parameters == "" {
		return selector.Options{}, nil
	}
	options, err := selector.Parse(string(parameters), c.session.Node().Clock().Physical())
	if err != nil {
		return options, fault.Invalid.Errorf("%w", err)
	}
	return options, nil
}

func (c *call) encoding() netcore.Encoding { return netcore.ParseEncoding(header(c.r, "Content-Type")) }

// body reads the whole body. Memory follows what arrives, not what is claimed.
func (c *call) body() ([]byte, error) {
	claimed := c.r.ContentLength
	if claimed == 0 {
		return nil, nil
	}
	if whole, ok := c.r.Body.(*plainBody); ok && claimed <= c.MaxBody {
		body := make([]byte, claimed)
		_, err := whole.Read(body)
		return body, err
	}
	control := http.NewResponseController(c.w)
	body := make([]byte, 0, min(max(claimed, 0), bodyStep)+1)
	for max(claimed, int64(len(body))) <= c.MaxBody {
		if have := int64(len(body)); have == int64(cap(body)) {
			// A claim is believed in step with what has come, and then needs no spare room.
			size := min(2*have, c.MaxBody) + bodyStep
			if claimed > have {
				size = min(claimed+1, bodyTrust*have)
			}
			if err := c.reserve(size); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		_ = control.SetReadDeadline(time.Now().Add(clientStall)) // not every writer has deadlines
		n, err := c.r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) && int64(len(body)) <= c.MaxBody {
			_ = control.SetReadDeadline(time.Time{})
			return body, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, fault.Invalid.Errorf("read the request's body: %w", err)
		}
	}
	return nil, fault.TooLarge.Errorf("the body is larger than %s (plugins.rest.max_body_size)", humanize.IBytes(uint64(c.MaxBody)))
}

// send writes part of the response, and gives up on a reader that takes none
// of it for the time of stall.
func (c *call) send(b []byte, stall time.Duration) error {
	control := http.NewResponseController(c.w)
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // not every writer has deadlines
	for step := range slices.Chunk(b, 4*bodyStep) {
		_ = control.SetWriteDeadline(time.Now().Add(stall))
		_, err := c.w.Write(step)
		if err == nil {
			err = control.Flush()
		}
		if err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				c.stalled.Add(1)
			}
			return err
		}
	}
	return nil
}

// reserve sets the memory that a large body takes. It refuses rather than
// waits, since bodies that are half read could wait for each other.
func (c *call) reserve(size int64) error {
	total := c.bodyBytes.Add(size - c.reserved)
	if c.reserved = size; total/maxBodies > c.MaxBody+bodyStep {
		return fault.Unavailable.Errorf("the bodies being received take %d times plugins.rest.max_body_size already", maxBodies)
	}
	return nil
}
