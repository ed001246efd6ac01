// Package objects lays a storage out as named objects, for the volumes that keep
// files or S3 objects:
//
//	<key>                   a current value, as its bare payload
//	.varve/values/<hash>    the same, for a key that cannot be a name
//	.varve/history/…        history, in packed and compressed segments
//	.varve/journal/…        the catalog: heads, tombstones, wildcards, horizons
//	.varve/lease.json       the owner
//
// An upload writes segments and values first and the journal last, and removes
// the segments that it replaced only after that.
package objects

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Errors of a Bucket, besides those of package spool.
var (
	// ErrNotFound reports an object that does not exist.
	ErrNotFound = errors.New("no such object")
	// ErrChanged reports an object that is not at the expected version.
	ErrChanged = errors.New("another program has changed it")
	// ErrBadName reports a name that this place refuses or has another use for.
	ErrBadName = errors.New("the name cannot be used")
)

// Object describes one stored object.
type Object struct {
	Name string
	// Version changes with the content.
	Version  string
	Size     int64
	Modified time.Time
	// Timestamp and Encoding are zero where the place does not record them, and
	// in listings.
	Timestamp hlc.Timestamp
	Encoding  string
}

// Bucket is a place for objects whose names have slashes. It is safe for
// concurrent use.
type Bucket interface {
	// Prepare is that of spool.Remote.
	Prepare(ctx context.Context, create bool) error
	// Put atomically replaces the object if it has o.Version, or for an empty one
	// does not exist. It records what it can of o's timestamp and encoding.
	Put(ctx context.Context, o Object, body []byte) (version string, err error)
	// Get reads length bytes from offset, or with length zero the whole object.
	Get(ctx context.Context, name string, offset, length int64) (Object, []byte, error)
	Stat(ctx context.Context, name string) (Object, error)
	// Delete removes the object, if it exists. Unless o.Version is empty, it
	// should leave any other version alone.
	Delete(ctx context.Context, o Object) error
	// Sync makes all earlier changes durable.
	Sync() error
	// List visits the objects under a folder ("" or "name/") in any order.
	List(ctx context.Context, folder string, visit func(Object) error) error
	// Destroy removes every object, and the place itself.
	Destroy(ctx context.Context) error
	// Close is that of spool.Remote.
	Close()
}
