package influxdb

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/influxdata/influxdb-client-go/v2/api"
	influxhttp "github.com/influxdata/influxdb-client-go/v2/api/http"
	"github.com/influxdata/influxdb-client-go/v2/api/write"
	influxlog "github.com/influxdata/influxdb-client-go/v2/log"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

func init() { influxlog.Log = nil } // every error is returned, and logged once by the spool

// client speaks to one database as one account.
type client struct {
	url, database string
	account       Account
	authorization string
	http          *http.Client
	writer        api.WriteAPIBlocking
}

func newClient(s Settings, account Account) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.DisableCompression = 16, true
	c := &client{url: s.URL, database: s.Database, account: account}
	// To follow a redirect would turn a write into a GET, which may well succeed.
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	organization := ""
	switch {
	case s.V2:
		c.authorization, organization = "Token "+account.Secret, account.Name
	case account.Name != "":
		c.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(account.Name+":"+account.Secret))
	}
	service := influxhttp.NewService(s.URL+"/", "", influxhttp.DefaultOptions().SetHTTPDoer(writeDoer{c}))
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
	// A delete meets a closed engine while any database of the server loses a shard.
	case strings.Contains(message, "engine is closed") || strings.Contains(message, "max-concurrent-queries"):
		return fmt.Errorf("%w: %.300s", errBusy, message)
	case strings.Contains(message, "field type conflict"):
		return errFieldType
	case strings.Contains(message, "points beyond retention policy") || strings.Contains(message, "points outside retention policy"):
		return errTooOld
	case status == http.StatusNotFound && strings.Contains(message, `"code"`):
		return fmt.Errorf("%w: %.300s", errNotFound, message)
	}
	return fmt.Errorf("the server answers %d: %.300s", status, message)
}

var (
	errBusy      = fmt.Errorf("%w for a moment", backends.ErrUnavailable)
	errFieldType = errors.New("a measurement already has one of varve's fields, with another type")
	// errTooOld comes only if the rest of the request is stored.
	errTooOld   = errors.New("its retention policy has dropped points as they came")
	errNotFound = errors.New("the server answers 404")
)

// write stores lines of the line protocol.
func (c *client) write(ctx context.Context, lines string) error {
	ctx, cancel := spool.Deadline(ctx, len(lines))
	defer cancel()
	return c.writer.WriteRecord(ctx, lines)
}

// writeDoer sends the library's requests, which would take any 2xx for a write.
type writeDoer struct{ *client }

func (w writeDoer) Do(request *http.Request) (*http.Response, error) {
	return w.do(request, func(status int) bool { return status == http.StatusNoContent })
}

func (c *client) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := c.do(request, func(status int) bool { return status/100 == 2 })
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (c *client) do(request *http.Request, succeeded func(status int) bool) (*http.Response, error) {
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	response, err := c.http.Do(request)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, err
	case err != nil:
		return nil, c.failure(0, err.Error())
	case succeeded(response.StatusCode):
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is the news
	return nil, c.failure(response.StatusCode, string(bytes.TrimSpace(text)))
}
