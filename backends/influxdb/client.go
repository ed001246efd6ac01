package influxdb

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/influxdata/influxdb-client-go/v2/api"
	influxhttp "github.com/influxdata/influxdb-client-go/v2/api/http"
	"github.com/influxdata/influxdb-client-go/v2/api/write"
	influxlog "github.com/influxdata/influxdb-client-go/v2/log"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

func init() { influxlog.Log = nil } // every error is returned, and logged once by the spool

const (
	// statementsPerRequest keeps a request of deletes well within its deadline.
	statementsPerRequest = 50
	// rowsPerChunk bounds the memory that an answer of large values takes.
	rowsPerChunk = 128
	// silence is how long a query may go without sending anything.
	silence = 2 * time.Minute
)

// client speaks to one database as one account.
type client struct {
	url, database string
	account       Account
	authorization string
	http          *http.Client
	writer        api.WriteAPIBlocking
	// expires says that the storage has a ttl.
	expires bool
}

func newClient(s Settings, account Account) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.DisableCompression = 16, true
	c := &client{url: s.URL, database: s.Database, account: account, http: &http.Client{Transport: transport}, expires: s.TTL > 0}
	organization := ""
	switch {
	case s.V2:
		c.authorization, organization = "Token "+account.Secret, account.Name
	case account.Name != "":
		c.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(account.Name+":"+account.Secret))
	}
	service := influxhttp.NewService(s.URL+"/", c.authorization, influxhttp.DefaultOptions().SetHTTPClient(c.http))
	c.writer = api.NewWriteAPIBlocking(organization, s.Database, service, write.DefaultOptions())
	return c
}

// failure describes an answer with that status, or with zero the lack of one.
func (c *client) failure(status int, message string) error {
	if c.account.Secret != "" {
		message = strings.ReplaceAll(message, c.account.Secret, "…")
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		// The text may name the user.
		return fmt.Errorf("the server answers %d %s: check the credentials and their rights", status, http.StatusText(status))
	case status == 0:
		return fmt.Errorf("%w: %.300s", backends.ErrUnavailable, message)
	case status >= 500 || status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: the server answers %d: %.300s", backends.ErrUnavailable, status, message)
	case strings.Contains(message, "field type conflict"):
		return errFieldType
	}
	return fmt.Errorf("the server answers %d: %.300s", status, message)
}

var errFieldType = errors.New("a measurement already has one of varve's fields, with another type")

// write stores lines of the line protocol.
func (c *client) write(ctx context.Context, lines string) error {
	ctx, cancel := spool.Deadline(ctx, len(lines))
	defer cancel()
	err := c.writer.WriteRecord(ctx, lines)
	if err == nil {
		return nil
	}
	status := 0
	if answer, ok := errors.AsType[*influxhttp.Error](err); ok {
		status = answer.StatusCode
	}
	// The rest of such a request is stored, and these points have outlived the ttl.
	if c.expires && strings.Contains(err.Error(), "points beyond retention policy") {
		return nil
	}
	return c.failure(status, err.Error())
}

func (c *client) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.failure(0, err.Error())
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is the news
	return nil, c.failure(response.StatusCode, string(bytes.TrimSpace(text)))
}

// manage calls the JSON API of 2.x.
func (c *client) manage(ctx context.Context, method, path string, input, output any) error {
	ctx, cancel := spool.Deadline(ctx, 0)
	defer cancel()
	var text []byte
	if input != nil {
		text, _ = json.Marshal(input) // a map of strings always encodes
	}
	body, err := c.send(ctx, method, path, "application/json", bytes.NewReader(text))
	if err != nil {
		return err
	}
	defer body.Close()
	if output == nil {
		return nil
	}
	return json.NewDecoder(body).Decode(output)
}

// run executes statements that return nothing.
func (c *client) run(ctx context.Context, statements []string) error {
	for some := range slices.Chunk(statements, statementsPerRequest) {
		if err := c.query(ctx, strings.Join(some, ";"), func(*row) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// query streams the rows of a statement. Errors come inside a 200 too, and an
// answer whose last chunk is partial was cut short.
func (c *client) query(ctx context.Context, statement string, visit func(*row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	options := url.Values{"db": {c.database}, "epoch": {"ns"}, "chunked": {"true"}, "chunk_size": {fmt.Sprint(rowsPerChunk)}}
	form := url.Values{"q": {statement}}
	body, err := c.send(ctx, "POST", "/query?"+options.Encode(), "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	defer body.Close()
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	for complete := false; ; {
		var chunk struct {
			Error   string
			Results []result
		}
		watchdog.Reset(silence)
		if err := decoder.Decode(&chunk); err == io.EOF && complete {
			return nil
		} else if err != nil {
			return c.failure(0, "the answer broke off: "+err.Error())
		}
		watchdog.Stop()
		if chunk.Error != "" {
			return c.failure(http.StatusOK, chunk.Error)
		}
		complete = true
		for _, r := range chunk.Results {
			if r.Error != "" {
				return c.failure(http.StatusOK, r.Error)
			}
			if err := r.each(visit); err != nil {
				return err
			}
			complete = !r.Partial
		}
	}
}

type result struct {
	Error   string
	Partial bool
	Series  []struct {
		Columns []string
		Values  [][]any
	}
}

func (r *result) each(visit func(*row) error) error {
	for _, series := range r.Series {
		one := row{columns: series.Columns}
		for _, one.values = range series.Values {
			if err := visit(&one); err != nil {
				return err
			}
		}
	}
	return nil
}

// row is one line of an answer. A missing column reads as zero.
type row struct {
	columns []string
	values  []any
}

func (r *row) value(column string) any {
	if at := slices.Index(r.columns, column); at >= 0 && at < len(r.values) {
		return r.values[at]
	}
	return nil
}

func (r *row) text(column string) string {
	text, _ := r.value(column).(string)
	return text
}

func (r *row) integer(column string) int64 {
	number, _ := r.value(column).(json.Number)
	n, _ := number.Int64()
	return n
}
