package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// results holds the figures of every round, by row name and side.
type results map[string]map[side][]figure

func loadResults(file string) (results, error) {
	r := results{}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	return r, json.Unmarshal(text, &r)
}

func (r results) save(file string) error {
	if file == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}

func (r results) add(name string, s side, figures ...figure) {
	if r[name] == nil {
		r[name] = map[side][]figure{}
	}
	r[name][s] = append(r[name][s], figures...)
}

// replace takes each side's figures for a row from fresh, where it has any.
func (r results) replace(fresh results) {
	for name, sides := range fresh {
		for s, figures := range sides {
			delete(r[name], s)
			r.add(name, s, figures...)
		}
	}
}

// summary is the median of each quantity over some rounds.
type summary struct {
	figure
	rounds int
	// spread is half the range of the values, as a share of their median.
	spread float64
}

func summarize(figures []figure) (s summary) {
	if s.rounds = len(figures); s.rounds == 0 {
		return s
	}
	sorted := func(of func(figure) float64) (values []float64) {
		for _, f := range figures {
			values = append(values, of(f))
		}
		slices.Sort(values)
		return values
	}
	median := func(v []float64) float64 { return (v[len(v)/2] + v[(len(v)-1)/2]) / 2 }
	values := sorted(func(f figure) float64 { return f.Value })
	s.figure = figure{
		Value:     median(values),
		CPU:       median(sorted(func(f figure) float64 { return f.CPU })),
		ClientCPU: median(sorted(func(f figure) float64 { return f.ClientCPU })),
		Resident:  median(sorted(func(f figure) float64 { return f.Resident })),
		Note:      figures[0].Note,
	}
	if s.Value > 0 {
		s.spread = (values[len(values)-1] - values[0]) / 2 / s.Value
	}
	return s
}

// comparison is one goal of a row, with what was measured.
type comparison struct {
	*row
	goal
	ours, theirs summary
}

// comparisons returns the lines of the table: those that varve has a figure for.
func (r results) comparisons() (lines []comparison) {
	for _, row := range allRows() {
		for _, g := range row.goals {
			if sides := r[row.name]; len(sides[varve]) > 0 {
				lines = append(lines, comparison{row, g, summarize(sides[varve]), summarize(sides[g.peer])})
			}
		}
	}
	return lines
}

// advantage is how many times better varve's figure is, or 0 without a peer's.
func (c comparison) advantage() float64 {
	if c.theirs.rounds == 0 {
		return 0
	}
	return c.unit.advantage(c.ours.Value, c.theirs.Value)
}

// cpuAdvantage is the same for CPU time per operation.
func (c comparison) cpuAdvantage() float64 {
	if c.ours.CPU == 0 {
		return 0
	}
	return c.theirs.CPU / c.ours.CPU
}

func joinNotes(notes ...string) string {
	return strings.Join(slices.Compact(slices.DeleteFunc(notes, func(n string) bool { return n == "" })), "; ")
}
