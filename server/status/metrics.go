package status

import (
	"io"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/server/quorum"
)

// Metrics are a node's report, and the usual figures of a Go process.
type Metrics struct {
	// Handler serves them to Prometheus.
	http.Handler
	registry *prometheus.Registry
}

// NewMetrics returns metrics that call report each time that they are read.
func NewMetrics(report func() Node) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(report), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Metrics{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), registry: registry}
}

// WriteOpenMetrics writes them as OpenMetrics, without the closing line.
func (m *Metrics) WriteOpenMetrics(w io.Writer) error {
	families, err := m.registry.Gather()
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToOpenMetrics(w, families[i])
	}
	return err
}

type collector func() Node

// Describe sends nothing, since storages come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (report collector) Collect(out chan<- prometheus.Metric) {
	node := report()
	m := metrics{out: out}
	m.with("id", node.ID.String()).with("version", node.Version).with("mode", node.Mode).
		gauge("build_info", "The node's id, version and mode.", 1)
	m.gauge("neighbours", "Nodes at the other end of a link.", float64(len(node.Neighbours)))
	for name, isCounter := range routingFields {
		m.figure("routing_"+name, isCounter, node.Routing[name])
	}
	for name, isCounter := range transportFields {
		m.figure("transport_"+name, isCounter, node.Transport[name])
	}
	for name, isCounter := range quorumFields {
		m.figure("quorum_"+name, isCounter, node.Quorum[name])
	}
	if h := node.HTTP; h != nil {
		m.counter("http_requests", "HTTP requests.", h.Requests)
		m.counter("http_errors", "HTTP requests answered with a status of 400 or more.", h.Errors)
		m.counter("http_stalled", "HTTP responses cut because their reader made no progress.", h.Stalled)
		m.gauge("http_streams", "Open event streams.", float64(h.Streams))
	}
	for i := range node.Storages {
		m.with("storage", node.Storages[i].Name).storage(&node.Storages[i])
	}
}

func (m metrics) storage(s *Storage) {
	m.with("key_expr", s.KeyExpr).with("volume", s.Volume).gauge("storage_info", "The storage's key expression and volume.", 1)
	m.gauge("storage_keys", "Keys that hold a value.", float64(s.Keys))
	m.gauge("storage_tombstones", "Deleted keys and wildcard events that are remembered.", float64(s.Tombstones))
	m.gauge("storage_history_events", "Events in the history.", float64(s.HistoryEvents))
	m.gauge("storage_history_bytes", "Size of the history before compression.", float64(s.HistoryBytes))
	m.gauge("storage_damaged", "1 if damage was met in the local store.", oneIf(s.Damage != ""))
	m.gauge("storage_queued_events", "Events that wait to be merged.", float64(s.Queued))
	m.counter("storage_merged_events", "Events merged, repeats included.", s.Merged)
	m.counter("storage_dropped_events", "Events that were refused or could not be stored.", s.Dropped)
	m.counter("storage_syncs", "Syncs of the volume.", s.Syncs)
	m.counter("storage_queries", "Queries received.", s.Queries)
	m.counter("storage_failed_queries", "Queries answered with an error.", s.FailedQueries)
	if spool := s.Spool; spool != nil {
		m.gauge("storage_spool_events", "Changes that wait in the spool for the volume.", float64(spool.PendingEvents))
		m.gauge("storage_spool_bytes", "Size of the spool.", float64(spool.PendingBytes))
		m.gauge("storage_spool_lag_seconds", "Age of the oldest change in the spool.", spool.LagSeconds)
		m.counter("storage_spool_failures", "Attempts to reach the volume that failed.", spool.Failures)
	}
	if s.Replication != nil {
		m.replication(s.Replication)
	}
}

// metrics sends values that share labels.
type metrics struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (m metrics) with(label, value string) metrics {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, m.labels)
	return metrics{out: m.out, labels: labels}
}

func (m metrics) gauge(name, help string, value float64) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("varve_"+name, help, nil, m.labels), prometheus.GaugeValue, value)
}

func (m metrics) counter(name, help string, value uint64) {
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("varve_"+name+"_total", help, nil, m.labels), prometheus.CounterValue, float64(value))
}

func (m metrics) figure(name string, isCounter bool, value uint64) {
	help := strings.ReplaceAll(strings.Replace(name, "_", ": ", 1), "_", " ")
	if isCounter {
		m.counter(name, help, value)
	} else {
		m.gauge(name, help, float64(value))
	}
}

var routingFields, transportFields, quorumFields = fieldsOf(netcore.Stats{}), fieldsOf(transport.Stats{}), fieldsOf(quorum.Stats{})

// fieldsOf says of each figure whether it is a counter, as unsigned ones are.
func fieldsOf(stats any) map[string]bool {
	fields := map[string]bool{}
	eachFigure(stats, func(name string, _ uint64, isCounter bool) { fields[name] = isCounter })
	return fields
}

// Figures returns a struct of numbers in the form of Node.Routing.
func Figures(stats any) map[string]uint64 {
	figures := map[string]uint64{}
	eachFigure(stats, func(name string, value uint64, _ bool) { figures[name] = value })
	return figures
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// eachFigure reads the fields by reflection, so that no new counter, and so no
// kind of drop, can be left out of the report.
func eachFigure(stats any, visit func(name string, value uint64, isCounter bool)) {
	for field, value := range reflect.ValueOf(stats).Fields() {
		name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2"))
		switch {
		case value.CanUint():
			visit(name, value.Uint(), true)
		case value.CanInt():
			visit(name, uint64(value.Int()), false)
		case value.Kind() == reflect.Struct:
			eachFigure(value.Interface(), func(inner string, value uint64, isCounter bool) { visit(name+"_"+inner, value, isCounter) })
		}
	}
}
