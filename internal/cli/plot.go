package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

// axisTime is the form of a table's times.
const axisTime = "2006-01-02T15:04:05.000Z"

const (
	plotRows      = 12
	plotMaxKeys   = 12
	plotMaxPoints = 5_000_000
)

// plot draws each key's numbers against time, in Braille cells of 2 by 4 dots.
type plot struct {
	w      io.Writer
	width  int
	keys   []string
	series map[string][]point
	points int
}

type point struct {
	at    hlc.Time
	value float64
}

func (p *plot) Write(s *netcore.Sample) error {
	if s.Kind == netcore.Delete {
		return nil
	}
	value, err := strconv.ParseFloat(string(bytes.TrimSpace(s.Payload)), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) || s.Timestamp.IsZero() {
		return fmt.Errorf("%s has a value that is not a number with a time; to plot a JSON field, add ;_agg=mean;_every=1m;_field=NAME", s.Key)
	}
	if p.series[s.Key] == nil {
		p.keys = append(p.keys, strings.Clone(s.Key))
	}
	if p.points++; len(p.keys) > plotMaxKeys || p.points > plotMaxPoints {
		return fmt.Errorf("a plot takes %d keys and %s; narrow the selector, or add ;_agg=mean;_every=1m", plotMaxKeys, count(plotMaxPoints, "sample"))
	}
	if p.series == nil {
		p.series = map[string][]point{}
	}
	p.series[s.Key] = append(p.series[s.Key], point{s.Timestamp.Time, value})
	return nil
}

func (p *plot) Flush() (err error) {
	for _, key := range p.keys {
		if points := p.series[key]; len(points) > 0 {
			_, failure := fmt.Fprintf(p.w, "%s (%s)\n%s\n", printable(key), count(len(points), "sample"), draw(points, cmp.Or(p.width, 80)))
			err = errors.Join(err, failure)
		}
	}
	return err
}

func draw(points []point, width int) string {
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.at, b.at) })
	first, last := points[0].at, points[len(points)-1].at
	low, high := points[0].value, points[0].value
	for _, pt := range points {
		low, high = min(low, pt.value), max(high, pt.value)
	}
	const labelWidth = 11
	columns := max(width-labelWidth-3, 2*len(axisTime)+1)
	cells := make([]rune, plotRows*columns)
	scale := func(offset, span float64, dots int) float64 {
		if span == 0 {
			return float64(dots / 2)
		}
		return offset / span * float64(dots-1)
	}
	var fromX, fromY float64
	for i, pt := range points {
		x := scale(float64(pt.at-first), float64(last-first), 2*columns)
		y := scale(high/2-pt.value/2, high/2-low/2, 4*plotRows) // halves cannot overflow
		if i == 0 {
			fromX, fromY = x, y
		}
		steps := math.Ceil(max(x-fromX, math.Abs(y-fromY), 1))
		for step := 1.0; step <= steps; step++ {
			dotX, dotY := int(math.Round(fromX+(x-fromX)*step/steps)), int(math.Round(fromY+(y-fromY)*step/steps))
			cells[dotY/4*columns+dotX/2] |= brailleDots[dotY%4][dotX%2]
		}
		fromX, fromY = x, y
	}
	var b strings.Builder
	labels := map[int]string{0: fmt.Sprintf("%.6g", high), plotRows - 1: fmt.Sprintf("%.6g", low)}
	for row := range plotRows {
		fmt.Fprintf(&b, "%*s │", labelWidth, labels[row])
		for _, dots := range cells[row*columns:][:columns] {
			b.WriteRune('\u2800' | dots)
		}
		b.WriteByte('\n')
	}
	fmt.Fprintf(&b, "%*s └%s\n", labelWidth, "", strings.Repeat("─", columns))
	fmt.Fprintf(&b, "%*s  %s%*s\n", labelWidth, "", first.UTC().Format(axisTime), columns-len(axisTime), last.UTC().Format(axisTime))
	return b.String()
}

var brailleDots = [4][2]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}
