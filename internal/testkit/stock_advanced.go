package testkit

import "time"

// AdvancedPublisherOptions are the settings of an advanced publisher.
type AdvancedPublisherOptions struct {
	// Cache is how many samples are kept for late and recovering subscribers.
	Cache int `json:"cache,omitzero"`
	// MissDetection numbers the samples. A Heartbeat implies it.
	MissDetection bool          `json:"miss_detection,omitzero"`
	Heartbeat     time.Duration `json:"heartbeat,omitzero"`
	// Sporadic sends a heartbeat only after a new sample.
	Sporadic bool `json:"sporadic,omitzero"`
	// Detection lets subscribers find the publisher by a liveliness token.
	Detection bool `json:"detection,omitzero"`
}

// AdvancedPublisher declares an advanced publisher. It has no matching status.
func (s *Stock) AdvancedPublisher(key string, options AdvancedPublisherOptions) Publisher {
	s.t.Helper()
	return Publisher{Matcher{declare(s, "advanced_publisher", arguments{"key": key, "options": options})}}
}

// AdvancedSubscriberOptions are the settings of an advanced subscriber.
type AdvancedSubscriberOptions struct {
	// History asks for earlier samples, within MaxSamples and MaxAge if those
	// are set, and with LatePublishers also of publishers that appear later.
	History        bool          `json:"history,omitzero"`
	LatePublishers bool          `json:"late_publishers,omitzero"`
	MaxSamples     int           `json:"max_samples,omitzero"`
	MaxAge         time.Duration `json:"max_age,omitzero"`
	// Either of Heartbeat and PeriodicQueries turns recovery on.
	Heartbeat       bool          `json:"heartbeat,omitzero"`
	PeriodicQueries time.Duration `json:"periodic_queries,omitzero"`
	// Detection announces the subscriber by a liveliness token.
	Detection bool `json:"detection,omitzero"`
}

// Miss reports samples that an advanced subscriber could not recover.
type Miss struct {
	Source Source `json:"source"`
	Count  int    `json:"count"`
}

// AdvancedSubscribe declares an advanced subscriber and its miss listener.
func (s *Stock) AdvancedSubscribe(keyExpr string, options AdvancedSubscriberOptions) (*Stream[Sample], *Stream[Miss]) {
	s.t.Helper()
	samples := declareStream[Sample](s, "advanced_subscribe", arguments{"key": keyExpr, "options": options})
	return samples, declareStream[Miss](s, "watch_misses", arguments{"entity": samples.id})
}
