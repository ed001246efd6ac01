package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

// Every storage holds "b/**". The load is under "b/a", and probeKey beside it.
const (
	stored   = "b/**"
	probeKey = "b/probe"
)

// zenohdTuning gives zenohd its longest send queues and a large read buffer,
// and keeps it from closing a link when the machine is busy.
var zenohdTuning = rig.Config{
	"transport/link/tx/queue/size/data":                                  16,
	"transport/link/tx/queue/congestion_control/block/wait_before_close": 600_000_000,
	"transport/link/tx/lease":                                            120_000,
	"transport/link/rx/buffer_size":                                      1 << 20,
}

// longestRun ends a client that a stuck server would keep waiting for ever.
const longestRun = 10 * time.Minute

// start starts a program that lasts for the round.
func (t *trial) start(cmd *exec.Cmd) *rig.Process {
	process, err := rig.Start(cmd)
	t.check(err)
	watchdog := time.AfterFunc(longestRun, process.Kill)
	t.cleanup(func() {
		watchdog.Stop()
		process.Kill()
	})
	return process
}

// newServer prepares a zenohd on that side, and a varve on any other.
func (t *trial) newServer(config ...rig.Config) *rig.Server {
	prepare := rig.NewVarve
	if t.side == zenohd {
		prepare, config = rig.NewZenohd, append([]rig.Config{zenohdTuning}, config...)
	}
	server, err := prepare(t.dir())
	t.check(err)
	server.Config = rig.Merge(config...)
	profiled := t.options.profiles != "" && t.side != zenohd
	if profiled {
		file := filepath.Join(t.options.profiles, filepath.Base(server.Dir)+".prof")
		server.Args = []string{"--cpu-profile", file}
		fmt.Fprintln(os.Stderr, "  profile:", file)
	}
	t.cleanup(func() {
		if profiled && server.Process != nil {
			_ = server.Stop() // which writes the profile
		}
		server.Close()
		if t.err != nil && server.Process != nil {
			log := server.Log.String()
			t.err = fmt.Errorf("%w\nlog of %s:\n%s", t.err, server.Endpoint, log[max(0, len(log)-2000):])
		}
	})
	return server
}

// service starts an InfluxDB or S3 server that lasts for the round.
func (t *trial) service(prepare func(dir string) (*rig.Service, error), env ...string) *rig.Service {
	service, err := prepare(t.dir())
	t.check(err)
	t.cleanup(service.Close)
	service.Env = append(service.Env, env...)
	t.check(service.Start())
	return service
}

// router starts a server.
func (t *trial) router(config ...rig.Config) *rig.Server {
	server := t.newServer(config...)
	t.check(server.Start())
	return server
}

// store starts a server whose config has a storage, and waits until that takes
// writes. zenohd's begins to some time after the router.
func (t *trial) store(config ...rig.Config) *rig.Server {
	server := t.router(config...)
	url := server.URL + "/" + probeKey
	t.check(server.Await(rig.Patience, func() bool {
		t.fetch(http.MethodPut, url, "probe")
		return strings.Contains(t.fetch(http.MethodGet, url, ""), probeKey)
	}))
	return server
}

// fetch returns the body of the answer to an HTTP request, which must succeed.
func (t *trial) fetch(method, url, body string) string {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	t.check(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	t.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	t.check(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		t.failf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return string(answer)
}

// replicated turns replication on, with Zenoh's default settings.
var replicated = rig.Config{"complete": true, "replication": rig.Config{}}

// inMemory is a replicated storage in memory.
func (t *trial) inMemory(settings ...rig.Config) rig.Config {
	return rig.Storage("bench", stored, append([]rig.Config{replicated}, settings...)...)
}

// onDisk is a replicated storage on zenohd's RocksDB or varve's Pebble.
func (t *trial) onDisk(settings ...rig.Config) rig.Config {
	if t.side != zenohd {
		return t.inMemory(append([]rig.Config{{"volume": "pebble"}}, settings...)...)
	}
	volume := rig.Config{"volume": rig.Config{"id": "rocksdb", "dir": "bench", "create_db": true}}
	return rig.Merge(
		rig.Config{"plugins/storage_manager/volumes/rocksdb": rig.Config{}},
		t.inMemory(append([]rig.Config{volume}, settings...)...))
}

// put sends a series until the last sample is readable, and on varve until all
// are on disk.
func (t *trial) put(server *rig.Server, settings ...args) (figure, outcome) {
	if t.side != zenohd {
		settings = append(settings, args{"sync": probeKey})
	}
	return t.run(server, "put", settings...)
}

// ingest is put, followed by a check that random keys hold their newest values.
// It returns how many samples of the series the server now has.
func (t *trial) ingest(server *rig.Server, series, amount args) (f figure, written int) {
	f, o := t.put(server, series, amount)
	from, _ := amount["from"].(int)
	written = from + o.Ops
	t.run(server, "get", series, args{"written": written, "count": 5000, "inflight": 64, "replies": 1})
	return f, written
}
