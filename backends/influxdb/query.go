package influxdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// rowsPerChunk bounds the memory that an answer of large values takes.
	rowsPerChunk = 128
	// silence is how long a query may go without sending anything.
	silence = 2 * time.Minute
	// A server that is busy is asked again after these pauses, doubling.
	firstPause, lastPause = 20 * time.Millisecond, 2 * time.Second
)

var nameEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// quoteName returns an InfluxQL identifier.
func quoteName(name string) string { return `"` + nameEscaper.Replace(name) + `"` }

// run executes statements that return nothing. In 2.x a DELETE that succeeds has
// no result at all, so one more statement shows that the end was reached.
func (c *client) run(ctx context.Context, statements ...string) error {
	return c.query(ctx, func(*row) error { return nil }, append(slices.Clip(statements), "SHOW DATABASES")...)
}

// query streams the rows of statements, in their order.
func (c *client) query(ctx context.Context, visit func(*row) error, statements ...string) error {
	for pause, visited := firstPause, false; ; pause *= 2 {
		err := c.queryOnce(ctx, func(r *row) error { visited = true; return visit(r) }, statements)
		if visited || pause > lastPause || !errors.Is(err, errBusy) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// queryOnce reads a line of JSON for each chunk. Errors come inside a 200 too, and
// the answer is whole only with the last chunk of the last statement.
func (c *client) queryOnce(ctx context.Context, visit func(*row) error, statements []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	options := url.Values{"db": {c.database}, "epoch": {"ns"}, "chunked": {"true"}, "chunk_size": {fmt.Sprint(rowsPerChunk)}}
	form := url.Values{"q": {strings.Join(statements, ";")}}
	body, err := c.send(ctx, "POST", "/query?"+options.Encode(), "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReaderSize(body, 16<<10)
	for whole := false; ; {
		watchdog.Reset(silence)
		line, err := lines.ReadString('\n')
		watchdog.Stop()
		if err == io.EOF && line == "" && whole {
			return nil
		} else if err == nil && !gjson.Valid(line) {
			err = errors.New("it is not InfluxDB's")
		}
		if err != nil {
			return c.failure(0, "the answer broke off: "+err.Error())
		}
		var r result
		if r.read(gjson.Parse(line)); r.failure != "" {
			return c.failure(http.StatusOK, r.failure)
		}
		if err := r.each(visit); err != nil {
			return err
		}
		whole = r.answered && r.statement == len(statements)-1 && !r.partial
	}
}

// result is one chunk.
type result struct {
	statement         int
	answered, partial bool
	failure           string
	series            gjson.Result
}

func (r *result) read(object gjson.Result) {
	for name, value := range object.ForEach {
		switch name.Str {
		case "results":
			r.read(value.Get("0"))
		case "statement_id":
			r.statement, r.answered = int(value.Int()), true
		case "partial":
			r.partial = value.Bool()
		case "error":
			r.failure = value.Str
		case "series":
			r.series = value
		}
	}
}

func (r *result) each(visit func(*row) error) error {
	one := row{statement: r.statement}
	for _, series := range r.series.ForEach {
		one.measurement, one.columns = series.Get("name").Str, one.columns[:0]
		for _, name := range series.Get("columns").ForEach {
			one.columns = append(one.columns, name.Str)
		}
		for _, values := range series.Get("values").ForEach {
			one.values = one.values[:0]
			for _, value := range values.ForEach {
				one.values = append(one.values, value)
			}
			if err := visit(&one); err != nil {
				return err
			}
		}
	}
	return nil
}

// row is one line of an answer. A missing column reads as zero. Its texts are
// parts of the chunk, and keep all of that in memory.
type row struct {
	statement   int
	measurement string
	columns     []string
	values      []gjson.Result
}

func (r *row) value(column string) gjson.Result {
	if at := slices.Index(r.columns, column); at >= 0 && at < len(r.values) {
		return r.values[at]
	}
	return gjson.Result{}
}

func (r *row) has(column string) bool      { return r.value(column).Type != gjson.Null }
func (r *row) flag(column string) bool     { return r.value(column).Type == gjson.True }
func (r *row) text(column string) string   { return r.value(column).Str }
func (r *row) integer(column string) int64 { return r.value(column).Int() }
