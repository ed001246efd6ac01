package storage

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/netcore"
)

// EventOf returns the event that a sample stands for. They share memory.
func EventOf(sample *netcore.Sample) backends.Event {
	return backends.Event{
		Key:       sample.Key,
		Kind:      backends.Kind(sample.Kind),
		Timestamp: sample.Timestamp,
		Value: backends.Value{
			Payload:    sample.Payload,
			Encoding:   backends.Encoding(sample.Encoding),
			Attachment: sample.Attachment,
			Source:     backends.Source(sample.Source),
		},
	}
}

// SampleOf returns the sample that shows an event, a purge as a delete. They
// share memory.
func SampleOf(e *backends.Event) netcore.Sample {
	return netcore.Sample{
		Key:        e.Key,
		Kind:       netcore.Kind(min(e.Kind, backends.Delete)),
		Timestamp:  e.Timestamp,
		Payload:    e.Payload,
		Encoding:   netcore.Encoding(e.Encoding),
		Attachment: e.Attachment,
		Source:     netcore.Source(e.Source),
	}
}
