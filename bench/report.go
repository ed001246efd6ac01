package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// markdown returns the table.
func markdown(r results) string {
	var b strings.Builder
	b.WriteString("| Work | varve | Peer | Ratio | Server CPU per operation | Resident | Target | Notes |\n")
	b.WriteString("|---|--:|--:|--:|--:|--:|---|---|\n")
	for _, c := range r.comparisons() {
		peer, ratio, cpu := "", "", pair(inSeconds, c.ours.CPU, c.theirs.CPU)
		if c.theirs.rounds > 0 {
			peer, ratio = fmt.Sprintf("%s: %s", c.peer, c.theirs.text(c.unit)), "**"+times(c.advantage())+"**"
		}
		if c.cpuAdvantage() > 0 {
			cpu += " (" + times(c.cpuAdvantage()) + ")"
		}
		cells := []string{
			c.work, c.ours.text(c.unit), peer, ratio, cpu,
			pair(inBytes, c.ours.Resident, c.theirs.Resident), c.verdict(), c.notes(),
		}
		fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | "))
	}
	return b.String()
}

func (s summary) text(u unit) string {
	if s.rounds < 2 {
		return u.format(s.Value)
	}
	return fmt.Sprintf("%s ±%.0f%%", u.format(s.Value), 100*s.spread)
}

// pair prints varve's value and the peer's, as far as they were measured.
func pair(u unit, ours, theirs float64) string {
	switch {
	case ours == 0:
		return ""
	case theirs == 0:
		return u.format(ours)
	}
	return u.format(ours) + " / " + u.format(theirs)
}

// verdict names each target, and says whether it was met.
func (c comparison) verdict() string {
	var parts []string
	judge := func(target string, got, want float64) {
		switch {
		case got == 0:
			parts = append(parts, target+": not measured")
		case got >= want:
			parts = append(parts, target+": met")
		default:
			parts = append(parts, target+": **missed**")
		}
	}
	if c.ratio > 0 {
		judge(fmt.Sprintf("%gx", c.ratio), c.advantage(), c.ratio)
	}
	if c.cpu > 0 {
		judge(fmt.Sprintf("CPU %gx", c.cpu), c.cpuAdvantage(), c.cpu)
	}
	if c.limit > 0 {
		judge(c.unit.format(c.limit), c.unit.advantage(c.ours.Value, c.limit), 1)
	}
	return strings.Join(parts, "; ")
}

func (c comparison) notes() string {
	theirs, client := c.theirs.Note, ""
	if theirs != "" && theirs != c.ours.Note {
		theirs = fmt.Sprintf("%s: %s", c.peer, theirs)
	}
	// The figure then says more about the client than about varve.
	if c.ours.CPU > 0 && c.ours.ClientCPU > 2*c.ours.CPU {
		client = "the client spends " + inSeconds.format(c.ours.ClientCPU)
	}
	return joinNotes(c.ours.Note, theirs, client)
}

// writePage puts the results into a Markdown page, and the chart beside it.
func writePage(page string, r results) error {
	picture := strings.TrimSuffix(page, filepath.Ext(page)) + ".svg"
	if err := writeSection(page, "results", fmt.Sprintf("![varve against its peers](%s)\n\n%s", filepath.Base(picture), markdown(r))); err != nil {
		return err
	}
	return os.WriteFile(picture, chart(r), 0o644)
}

// writeSection replaces what stands between two marks. The page keeps its own
// text outside them.
func writeSection(page, name, section string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	beginMark, endMark := "<!-- "+name+" -->", "<!-- end of "+name+" -->"
	before, rest, _ := strings.Cut(string(text), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s needs the lines %s and %s", page, beginMark, endMark)
	}
	return os.WriteFile(page, fmt.Appendf(nil, "%s%s\n%s\n%s\n%s%s", before, beginMark, section, setting(), endMark, after), 0o644)
}

// setting says where and on what the figures were measured.
func setting() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	commit, _ := exec.Command("git", "rev-parse", "--short", "HEAD").Output()
	return fmt.Sprintf("Measured on %s at commit %s with %s, on %d cores (%s) that servers and clients share.",
		time.Now().Format(time.DateOnly), strings.TrimSpace(string(commit)), runtime.Version(), runtime.NumCPU(), model)
}
