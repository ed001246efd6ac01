package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

// shape is a way to name keys, which come in up to 100 groups.
type shape struct {
	// key is a pattern of the load client, and group a format that matches one {hi}.
	key, group string
	// scattered says that no order of keys brings a group together.
	scattered bool
}

var (
	gridShape   = shape{key: "b/a/{hi}/{lo}", group: "b/a/%d/*"}
	deepShape   = shape{key: "b/a/eu/de/site/{hi}/hall/2/line/5/cell/{lo}/arm/left/joint/3/servo/heat", group: "b/a/*/*/site/%d/**/heat"}
	flatShape   = shape{key: "b/a/meter-{hi}-{lo}", group: "b/a/meter-%d-$*"}
	randomShape = shape{key: "b/a/{hash}/{hi}", group: "b/a/*/%d", scattered: true}
	rosShape    = shape{
		key:   "b/a/0/robot_{hi}/imu_{lo}/data/sensor_msgs::msg::dds_::Imu_/RIHS01_" + strings.Repeat("7d9a00ff131080897a5ec7e26e315954", 2),
		group: "b/a/*/robot_%d/**",
	}
)

const everything = "b/a/**"

// site is a case under way: its server, and the series of samples in it.
type site struct {
	*trial
	surveyCase
	doing string // the cell

	fan, samples int
	filler       []byte
	remote       *rig.Service
	places       int
	server       *rig.Server
	replica      *rig.Server // nil unless a feature needs one
	session      *netcore.Session
	client       *client.Client
	changed      int    // how many groups wildcard updates have taken
	numbered     int    // how many sample numbers writes have taken
	scratch      string // a folder
	output       bytes.Buffer
	// loading is how many seconds the ingest took.
	loading float64
}

func newSite(t *trial, c surveyCase) *site {
	if c.keys >= c.versions {
		c.keys = max(10, int(float64(c.keys)*t.options.scale)/100*100)
	} else {
		c.versions = max(4, int(float64(c.versions)*t.options.scale))
	}
	s := &site{trial: t, surveyCase: c, fan: max(1, c.keys/100), samples: c.keys * c.versions, filler: noise(c.valueSize), scratch: t.dir()}
	t.cleanup(func() {
		if t.err != nil {
			t.err = fmt.Errorf("%s: %w", s.doing, t.err)
		}
	})
	switch c.volume {
	case "influxdb":
		s.remote = t.service(rig.NewInfluxDB, "INFLUXDB_MONITOR_STORE_ENABLED=false")
	case "s3":
		s.remote = t.service(rig.NewS3)
	}
	s.server = s.another(c.volume)
	s.session = t.connect(s.server)
	s.client = client.New(s.session, rig.Patience)
	return s
}

// another starts a server with an empty storage like the case's.
func (s *site) another(volume string, more ...rig.Config) *rig.Server {
	s.places++
	place := fmt.Sprint("survey", s.places)
	settings := rig.Config{"volume": map[string]any{
		"memory": "memory", "pebble": "pebble", "bbolt": "bbolt",
		"fs":       rig.Config{"id": "fs", "dir": place},
		"influxdb": rig.Config{"id": "influxdb", "db": place, "create_db": true},
		"s3":       rig.Config{"id": "s3", "bucket": place, "private/access_key": rig.S3AccessKey, "private/secret_key": rig.S3SecretKey},
	}[volume], "history": "latest", "on_delete": "keep_history"}
	if hasHistory(s.surveyCase) {
		settings["history"] = "all"
	}
	if volume == "fs" {
		more = append(more, rig.Config{"plugins/storage_manager/volumes/fs": rig.Config{}})
	} else if volume == s.volume && s.remote != nil {
		more = append(more, rig.Config{"plugins/storage_manager/volumes/" + volume + "/url": s.remote.URL})
	}
	return s.router(append(more, s.inMemory(settings))...)
}

// connect opens a session of the Go API that lasts for the round.
func (t *trial) connect(server *rig.Server) *netcore.Session {
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{server.Endpoint}
	session, err := netcore.Open(context.Background(), config)
	t.check(err)
	t.cleanup(func() { _ = session.Close() })
	return session
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

func hasHistory(c surveyCase) bool { return c.versions > 1 }
func hasJSON(c surveyCase) bool    { return c.valueSize == 128 }

// series describes the samples to the load client. A version takes a second.
func (s *site) series() args {
	return args{
		"key": s.shape.key, "keys": s.keys, "fan": s.fan, "size": s.valueSize, "json": hasJSON(s.surveyCase),
		"start": streamsStart.UnixNano(), "step": int(time.Second) / s.keys, "timeout": 60,
	}
}

// timeOf returns the instant before the given version of any key.
func timeOf(version int) string {
	return streamsStart.Add(time.Duration(version) * time.Second).Format(time.RFC3339)
}

// key is the load client's key for sample n.
func (s *site) key(n int) string {
	i := n % s.keys
	hash := uint64(i) + 0x9e3779b97f4a7c15 // SplitMix64
	hash = (hash ^ hash>>30) * 0xbf58476d1ce4e5b9
	hash = (hash ^ hash>>27) * 0x94d049bb133111eb
	key := strings.Replace(strings.Replace(s.shape.key, "{hi}", strconv.Itoa(i/s.fan), 1), "{lo}", strconv.Itoa(i%s.fan), 1)
	if s.shape.scattered {
		key = strings.Replace(key, "{hash}", fmt.Sprintf("%016x", hash^hash>>31), 1)
	}
	return key
}

func (s *site) group(i int) string { return fmt.Sprintf(s.shape.group, i%(s.keys/s.fan)) }

// value returns one that starts as the load client's does for sample n. It is
// good until the next call.
func (s *site) value(n int) []byte {
	if hasJSON(s.surveyCase) {
		return fmt.Appendf(s.filler[:0], `{"seq":%-10d,"site":"%0100d"}`, n, 0)
	}
	binary.LittleEndian.PutUint64(s.filler, uint64(n))
	return s.filler
}

// number returns the sample that a value names, or -1. An aggregate of "seq"
// names one too.
func (s *site) number(value []byte) int {
	if !hasJSON(s.surveyCase) && len(value) == s.valueSize {
		return int(binary.LittleEndian.Uint64(value))
	}
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(value, []byte(`{"seq":`)), []byte(","))
	n, err := strconv.ParseFloat(string(bytes.TrimSpace(digits)), 64)
	if err != nil {
		return -1
	}
	return int(n)
}

// bytesOf returns the size of so many samples.
func (s *site) bytesOf(samples int) int { return samples * (len(s.key(s.keys-1)) + s.valueSize) }

// burst is how many samples a stream has: about 16 MiB.
func (s *site) burst() int { return max(4, min(int(100_000*s.options.scale), 16<<20/s.valueSize)) }
