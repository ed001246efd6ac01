package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

// The survey times every feature on varve alone, and holds each time against
// what the machine allows. Its cases vary one thing at a time from the first.

// surveyCase is a storage and its content.
type surveyCase struct {
	name, volume string
	shape        shape
	// With more than one version of each key, the storage keeps history.
	keys, versions, valueSize int
	// everyWay uses all interfaces. Otherwise a feature uses the first it has.
	everyWay bool
}

var surveyCases = []surveyCase{
	{"pebble", "pebble", gridShape, 100_000, 1, 128, true},
	{"pebble-history", "pebble", gridShape, 100, 1000, 128, true},

	{"memory", "memory", gridShape, 100_000, 1, 128, false},
	{"memory-history", "memory", gridShape, 100, 1000, 128, false},
	{"bbolt", "bbolt", gridShape, 100_000, 1, 128, false},
	{"bbolt-history", "bbolt", gridShape, 100, 1000, 128, false},
	{"fs", "fs", gridShape, 2000, 1, 1024, false},
	{"fs-history", "fs", gridShape, 100, 1000, 128, false},
	{"influxdb", "influxdb", gridShape, 2000, 1, 1024, false},
	{"influxdb-history", "influxdb", gridShape, 100, 1000, 128, false},
	{"s3", "s3", gridShape, 2000, 1, 1024, false},
	{"s3-history", "s3", gridShape, 100, 1000, 128, false},

	{"10-keys", "pebble", gridShape, 10, 1, 128, true},
	{"2M-keys", "pebble", gridShape, 2_000_000, 1, 128, false},
	{"8B", "pebble", gridShape, 100_000, 1, 8, false},
	{"4KiB", "pebble", gridShape, 20_000, 1, 4 << 10, false},
	{"256KiB", "pebble", gridShape, 400, 1, 256 << 10, false},
	{"16MiB", "pebble", gridShape, 10, 1, 16 << 20, true},
	{"deep", "pebble", deepShape, 100_000, 1, 128, false},
	{"flat", "pebble", flatShape, 100_000, 1, 128, false},
	{"random", "pebble", randomShape, 100_000, 1, 128, false},
	{"ros2", "pebble", rosShape, 100_000, 1, 128, false},

	// Pairs that could be worse than either alone.
	{"bbolt-random", "bbolt", randomShape, 100_000, 1, 128, false},
	{"memory-16MiB", "memory", gridShape, 10, 1, 16 << 20, false},
	{"history-256KiB", "pebble", gridShape, 10, 40, 256 << 10, false},
	{"history-wide", "pebble", rosShape, 50_000, 4, 128, false},
}

// cell is one feature through one interface in one case.
type cell struct {
	in, feature, way string
	spooled          bool
	seconds, limit   float64
}

func (c cell) name() string { return c.in + "/" + c.feature + "/" + c.way }
func (c cell) gap() float64 { return c.seconds / c.limit }

func surveyCommand(o options, list bool, page string) error {
	if list {
		for _, c := range surveyCases {
			for _, cell := range c.cells() {
				fmt.Println(cell.name())
			}
		}
		return nil
	}
	report, err := runSurvey(o)
	fmt.Print(report)
	if err != nil || page == "" {
		return err
	}
	return writeSection(page, "survey", report)
}

// runSurvey measures the cells whose names match o.rows, and returns its report.
func runSurvey(o options) (string, error) {
	var machine limits
	if err := runTrial(&scenario{run: machine.measure}, varve, o, nil); err != nil {
		return "", err
	}
	log.Print(machine)
	var cells []cell
	var failures []error
	for _, c := range surveyCases {
		if !slices.ContainsFunc(c.cells(), func(c cell) bool { return o.rows.MatchString(c.name()) }) {
			continue
		}
		start := time.Now()
		err := runTrial(&scenario{run: func(t *trial) { newSite(t, c).survey(machine, &cells) }}, varve, o, nil)
		log.Printf("%s took %.0f s", c.name, time.Since(start).Seconds())
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return surveyReport(cells, machine), errors.Join(failures...)
}

// cells lists what c can measure, in order.
func (c surveyCase) cells() (cells []cell) {
	for _, f := range features {
		for i, way := range f.ways {
			if (f.applies == nil || f.applies(c)) && (c.everyWay || i == 0) {
				cells = append(cells, cell{in: c.name, feature: f.name, way: way, spooled: isSpooled(c)})
			}
		}
	}
	return cells
}

func (s *site) survey(machine limits, into *[]cell) {
	for _, c := range s.cells() {
		f := features[slices.IndexFunc(features, func(f feature) bool { return f.name == c.feature })]
		wanted := s.options.rows.MatchString(c.name())
		if !wanted && !f.prepares {
			continue
		}
		s.doing = c.name()
		seconds, least := f.run(s, c.way)
		if c.way == byCLI {
			least.starts++
		}
		if c.seconds, c.limit = seconds, machine.of(least, s.volume != "memory"); wanted {
			log.Printf("  %-44s %10s  limit %10s %8s", c.name(), inSeconds.format(c.seconds), inSeconds.format(c.limit), times(c.gap()))
			*into = append(*into, c)
		}
	}
}

// surveyReport keeps the volumes apart whose values lie in another program,
// since the limits leave that program out.
func surveyReport(cells []cell, machine limits) string {
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(b.gap(), a.gap()) })
	local := slices.DeleteFunc(slices.Clone(cells), func(c cell) bool { return c.spooled })
	spooled := slices.DeleteFunc(cells, func(c cell) bool { return !c.spooled })
	return worstCells("memory, Pebble and bbolt", local) + worstCells("files, InfluxDB and S3", spooled) + machine.String() + "\n"
}

// worstCells takes cells with the worst first. It lists the ten features that
// are furthest from their limit, each where it is worst.
func worstCells(volumes string, cells []cell) string {
	if len(cells) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Of %d cells on %s, half are within %s of their limit, and nine in ten within %s. The worst:\n\n",
		len(cells), volumes, times(cells[len(cells)/2].gap()), times(cells[len(cells)/10].gap()))
	b.WriteString("| Feature | Case | Through | Time | Limit | Gap | The feature's median gap |\n|---|---|---|--:|--:|--:|--:|\n")
	listed := map[string]bool{}
	for _, c := range cells {
		if listed[c.feature] || len(listed) == 10 {
			continue
		}
		listed[c.feature] = true
		same := slices.DeleteFunc(slices.Clone(cells), func(other cell) bool { return other.feature != c.feature })
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | **%s** | %s |\n", c.feature, c.in, c.way,
			inSeconds.format(c.seconds), inSeconds.format(c.limit), times(c.gap()), times(same[len(same)/2].gap()))
	}
	return b.String() + "\n"
}
