package rest

import (
	"encoding/json"
	"net/http"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
)

var kinds = map[selector.Operation]backends.Kind{
	selector.Put: backends.Put, selector.Delete: backends.Delete, selector.Purge: backends.Purge,
}

// write serves PUT, PATCH, DELETE, and POST with _op. Only a request that
// names its _acks gets the acknowledgement as a body: zenohd's is empty.
func (c *call) write() error {
	key, parameters, err := c.target()
	if err != nil {
		return err
	}
	options, err := c.writeOptions(parameters)
	if err != nil {
		return err
	}
	e := backends.Event{Key: key, Kind: kinds[options.Op], Timestamp: options.Timestamp}
	if e.Kind == backends.Put {
		e.Encoding = backends.Encoding(c.encoding())
		if e.Payload, err = c.body(); err != nil {
			return err
		}
	}
	if key[0] == '@' && !keyexpr.IsWild(key) { // a wildcard is meant for other nodes too
		sample := storage.SampleOf(&e)
		sample.From = c.session.Origin()
		if isSetting, err := c.Configure(&sample); isSetting {
			return err
		}
	}
	switch {
	case !parameters.Has("_acks") && c.r.Method != http.MethodPost:
		_, err := c.await(&e, client.Here)
		return err
	case options.Acks > 0:
		ack, err := c.await(&e, options.Acks)
		if err == nil {
			c.w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(c.w).Encode(ack) // the client is gone
		}
		return err
	case e.Kind == backends.Purge:
		return fault.Invalid.Errorf("a purge needs _acks of 1 or more")
	case c.session.Node().Clock().Observe(e.Timestamp) != nil:
		return fault.Invalid.Errorf("_ts is too far ahead of this node's clock")
	}
	return c.session.Publish(new(storage.SampleOf(&e)))
}

func (c *call) await(e *backends.Event, acks int) (client.Ack, error) {
	if ran, err := c.WriteLocal(c.session.Origin(), e, acks, c.QueryTimeout); ran {
		return client.Ack{Acks: 1, Timestamp: e.Timestamp}, err
	}
	return c.client.Write(c.r.Context(), e, acks)
}

// writeOptions reads the parameters, with the operation that the method implies.
func (c *call) writeOptions(parameters selector.Parameters) (selector.Options, error) {
	implied := selector.Put
	if c.r.Method == http.MethodDelete {
		implied = selector.Delete
	}
	if parameters == "" {
		return selector.Options{Op: implied}, nil
	}
	if !parameters.Has("_op") {
		parameters = selector.Parameters("_op="+implied.String()+";") + parameters
	}
	options, err := c.options(parameters)
	if err == nil && c.r.Method != http.MethodPost && (options.Op == selector.Put) != (implied == selector.Put) {
		err = fault.Invalid.Errorf("_op=%v contradicts the method %s", options.Op, c.r.Method)
	}
	return options, err
}
