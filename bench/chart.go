package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart draws each ratio as a bar on a logarithmic scale, with a thinner one
// for the ratio of CPU time. It leaves out comparisons of varve with itself.
func chart(r results) []byte {
	const (
		width, labelWidth, plotWidth = 980.0, 520.0, 390.0
		top, lineHeight              = 52.0, 24.0
		ahead, behind, cpu           = "#1f6f8b", "#c2542d", "#9cc5d3"
	)
	lines := slices.DeleteFunc(r.comparisons(), func(c comparison) bool {
		return c.advantage() == 0 || math.IsInf(c.advantage(), 0) || strings.HasPrefix(string(c.peer), string(varve))
	})
	least, most := 0.5, 10.0
	for _, c := range lines {
		least, most = min(least, c.advantage()), max(most, c.advantage(), c.cpuAdvantage())
	}
	x := func(ratio float64) float64 {
		return labelWidth + plotWidth*math.Log(max(ratio, least)/least)/math.Log(most/least)
	}
	bottom := top + lineHeight*float64(len(lines))

	var b bytes.Buffer
	text := func(x, y float64, anchor, content string) {
		fmt.Fprintf(&b, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(content))
	}
	box := func(x1, x2, y, height float64, colour string) {
		fmt.Fprintf(&b, `<rect x="%.1f" y="%.0f" width="%.1f" height="%.0f" fill="%s"/>`+"\n", min(x1, x2), y, math.Abs(x2-x1), height, colour)
	}
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %.0f %.0f" font-family="sans-serif" font-size="12" fill="#222">`+"\n", width, bottom+12)
	box(0, width, 0, bottom+12, "#fff")
	box(labelWidth, labelWidth+12, 8, 12, ahead)
	text(labelWidth+18, 18, "start", "times better than the peer")
	box(labelWidth+200, labelWidth+212, 12, 5, cpu)
	text(labelWidth+218, 18, "start", "times less CPU per operation")
	for tick := 1.0; tick <= most; tick *= 10 {
		box(x(tick)-0.5, x(tick)+0.5, top-6, bottom-top+6, "#ccc")
		text(x(tick), top-10, "middle", fmt.Sprintf("%gx", tick))
	}
	for i, c := range lines {
		y, colour := top+lineHeight*float64(i), ahead
		if c.advantage() < 1 {
			colour = behind
		}
		label := strings.ReplaceAll(c.work, "`", "")
		if c.peer != zenohd {
			label += " (" + string(c.peer) + ")"
		}
		text(labelWidth-10, y+13, "end", label)
		box(x(1), x(c.advantage()), y+2, 12, colour)
		if c.cpuAdvantage() > 0 {
			box(x(1), x(c.cpuAdvantage()), y+15, 5, cpu)
		}
		text(x(max(c.advantage(), 1))+5, y+12, "start", times(c.advantage()))
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}
