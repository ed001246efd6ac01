// Package admin serves zenohd's admin space, under @/<id>/<mode>.
package admin

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/config"
)

// maxAnswering bounds the queries being answered, each of which may copy a routing table.
const maxAnswering = 64

// Options are what the admin space needs from its server.
type Options struct {
	Node *netcore.Node
	Log  *slog.Logger
	// Config returns the configuration in force.
	Config func() *config.Config
	// Reconfigure writes JSON5 text at a path of it, or removes the path if
	// text is nil.
	Reconfigure func(path []string, text []byte) error
	// Metrics writes the node's metrics as OpenMetrics, without the last line.
	Metrics func(io.Writer) error
}

// Space is one node's admin space. It ends with the node.
type Space struct {
	Options
	root      string
	answering chan struct{}
}

// Declare puts the admin space on the network, as far as its settings allow.
func Declare(opts Options) (*Space, error) {
	s := &Space{Options: opts, root: "@/" + opts.Node.ID().String() + "/" + opts.Node.Mode().String(), answering: make(chan struct{}, maxAnswering)}
	session, settings := s.Node.RootSession(), s.Config().Admin
	err := s.declareConnectivity(session)
	if settings.Enabled {
		_, queryErr := session.Queryable(s.root+"/**", s.answer)
		_, writeErr := session.Subscribe(s.root+"/config/**", func(sample *netcore.Sample) {
			_, _ = s.Write(sample) // it logs, and a publisher cannot be told
		})
		err = errors.Join(err, queryErr, writeErr)
	}
	return s, err
}

// Write applies a put or delete if its key is one of this node's settings, and
// reports whether it is. The id and mode in the key may be "*".
func (s *Space) Write(sample *netcore.Sample) (isSetting bool, err error) {
	chunks := strings.Split(sample.Key, "/")
	if len(chunks) < 5 || chunks[3] != "config" || !keyexpr.Includes(strings.Join(chunks[:3], "/"), s.root) {
		return false, nil
	}
	path := strings.Clone(strings.Join(chunks[4:], "/"))
	var text []byte
	if sample.Kind == netcore.Put {
		text = append([]byte{}, sample.Payload...)
	}
	if settings := s.Config().Admin; !settings.Enabled || !settings.Write {
		err = fault.Denied.Errorf("adminspace.permissions.write is off")
	} else if keyexpr.IsWild(path) {
		err = fault.Invalid.Errorf("the path of a setting takes no wildcard")
	} else if key := s.root + "/config/" + path; !permitted(sample, key) {
		err = fault.Denied.Errorf("access control forbids this change of %s", key)
	} else if err = s.Reconfigure(strings.Split(path, "/"), text); err != nil {
		err = fault.Invalid.Errorf("%w", err)
	}
	if err != nil {
		s.Log.Warn("a change of configuration was refused", "path", path, "error", err)
	} else {
		s.Log.Info("the configuration was changed", "path", path)
	}
	return true, err
}

// permitted also asks for all settings below key, which the write replaces.
func permitted(sample *netcore.Sample, key string) bool {
	if sample.Kind == netcore.Delete {
		return sample.From.MayDelete(key + "/**")
	}
	return sample.From.MayPut(key+"/**", len(sample.Payload))
}

func (s *Space) answer(q *netcore.Query) {
	if !s.Config().Admin.Read {
		return
	}
	select {
	case s.answering <- struct{}{}:
	case <-time.After(2 * time.Second):
		_ = q.ReplyError(fault.Text(fault.Unavailable.Errorf("%d queries of the admin space are running already", maxAnswering)), samplejson.Text)
		return
	}
	// Replies may be many, so the asker's link does not wait for them.
	r := replier{q.Keep(), s.root}
	go func() {
		defer func() { <-s.answering }()
		defer r.q.Finish()
		s.answerNode(r)
		s.answerRouting(r)
		s.answerMetrics(r)
		s.answerPlugins(r)
	}()
}

// replier answers a query on those keys below a prefix that it asks for.
type replier struct {
	q      *netcore.Query
	prefix string
}

func (r replier) under(chunks string) replier { return replier{r.q, r.prefix + "/" + chunks} }

// wanted reports whether the query asks for the prefix itself.
func (r replier) wanted() bool {
	return keyexpr.Validate(r.prefix) == nil && keyexpr.Intersects(r.q.Key, r.prefix)
}

// wantedBelow also counts keys with verbatim chunks, which ** does not reach.
func (r replier) wantedBelow() bool {
	return r.under("**").wanted() || strings.Contains(r.q.Key[1:], "/@")
}

func (r replier) send(payload []byte, encoding netcore.Encoding) {
	if r.wanted() {
		_ = r.q.Reply(&netcore.Sample{Key: r.prefix, Payload: payload, Encoding: encoding}) // routing tells the asker
	}
}

func (r replier) text(text string) { r.send([]byte(text), samplejson.Text) }

func (r replier) json(value any) {
	if r.wanted() {
		r.send(encode(value), samplejson.JSON)
	}
}

// object is a JSON object.
type object = map[string]any

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // every value here is of a type that encodes
	}
	return text
}

// orNull returns nil for a zero value.
func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}
