package main

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
)

var (
	jsonEncoding = netcore.ParseEncoding("application/json")
	textEncoding = netcore.ParseEncoding("text/plain")
)

// record is one item of a tenant's catalog.
type record struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// keyOf puts a name, or a wildcard, under a tenant. No wildcard matches a chunk
// that starts with "@", so only a key expression that names the tenant gets in.
func keyOf(tenant, name string) string { return "catalog/@" + tenant + "/" + name }

// catalog owns the records. It answers queries for them, and publishes each
// change, which both notifies subscribers and keeps the storage's copy current.
type catalog struct {
	session *netcore.Session

	mu      sync.RWMutex
	samples []*netcore.Sample // by key; a sample never changes
}

func serveCatalog(session *netcore.Session, tenants []string) (*catalog, error) {
	c := &catalog{session: session}
	for _, tenant := range tenants {
		if _, err := session.Queryable(keyOf(tenant, "*"), c.answer); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *catalog) search(key string) (at int, found bool) {
	return slices.BinarySearchFunc(c.samples, key, func(s *netcore.Sample, key string) int { return strings.Compare(s.Key, key) })
}

// set stamps the sample itself, so that its reply and the storage's are one
// event, which a reader gets once.
func (c *catalog) set(tenant string, r record) error {
	payload, err := json.Marshal(r)
	if err != nil {
		return err
	}
	c.mu.Lock()
	sample := &netcore.Sample{Key: keyOf(tenant, r.Name), Payload: payload, Encoding: jsonEncoding, Timestamp: c.session.Node().Clock().Now()}
	if at, found := c.search(sample.Key); found {
		c.samples[at] = sample
	} else {
		c.samples = slices.Insert(c.samples, at, sample)
	}
	c.mu.Unlock()
	return c.session.Publish(sample)
}

func (c *catalog) remove(tenant, name string) error {
	c.mu.Lock()
	sample := &netcore.Sample{Key: keyOf(tenant, name), Kind: netcore.Delete, Timestamp: c.session.Node().Clock().Now()}
	if at, found := c.search(sample.Key); found {
		c.samples = slices.Delete(c.samples, at, at+1)
	}
	c.mu.Unlock()
	return c.session.Publish(sample)
}

// answer reads _limit and _after as a storage does, so readers need not know
// which of the two is there.
func (c *catalog) answer(q *netcore.Query) {
	options, err := selector.Parse(q.Parameters, c.session.Node().Clock().Physical())
	if err != nil {
		_ = q.ReplyError([]byte(err.Error()), textEncoding) // the asker may be gone
		return
	}
	for _, sample := range c.page(q.Key, options.After, options.Limit) {
		if q.Reply(sample) != nil {
			return
		}
	}
}

// page returns the matching samples after a key: at most limit, unless that is 0.
func (c *catalog) page(keyExpr, after string, limit int) (page []*netcore.Sample) {
	start, _, _ := strings.Cut(keyExpr, "*")
	start = strings.TrimRight(start, "$/")
	c.mu.RLock()
	defer c.mu.RUnlock()
	at, _ := c.search(max(start, after))
	for _, sample := range c.samples[at:] {
		if !strings.HasPrefix(sample.Key, start) || limit > 0 && len(page) == limit {
			break
		}
		if sample.Key != after && keyexpr.Intersects(keyExpr, sample.Key) {
			page = append(page, sample)
		}
	}
	return page
}
