// Bench runs varve and its peers side by side, checks their answers, and
// prints a Markdown table. It needs Linux and the programs of `make bench-tools`.
//
//	go run ./bench -list
//	go run ./bench -rows 'routing|memory-ingest' -scale 0.1 -rounds 1
//	go run ./bench -survey -rows '^pebble/|/scan/rest'
//
// A scenario is one file that registers itself. It starts servers, loads them
// once, and records several rows from that data.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"
	"time"
)

// options are the command's flags.
type options struct {
	rows, sides *regexp.Regexp
	scale       float64
	rounds      int
	cutOff      time.Duration
	profiles    string
}

func main() {
	log.SetFlags(0)
	o := options{rows: regexp.MustCompile(""), sides: regexp.MustCompile("")}
	flag.TextVar(o.rows, "rows", o.rows, "run the rows whose names match this `regexp`")
	flag.TextVar(o.sides, "sides", o.sides, "run the servers whose names match this `regexp`")
	flag.Float64Var(&o.scale, "scale", 1, "multiply every size and duration by this")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each side runs; the largest scenarios run fewer")
	flag.DurationVar(&o.cutOff, "cut-off", 150*time.Second, "stop each load of 5M keys after this long")
	flag.StringVar(&o.profiles, "profile", "", "write a CPU profile of each varve process into this `folder`")
	list := flag.Bool("list", false, "list the rows")
	keep := flag.String("keep", "", "keep results in this `file`, and report them with those of earlier runs")
	page := flag.String("page", "", "put the table into this Markdown `file`, and the chart beside it")
	survey := flag.Bool("survey", false, "time every feature against the machine's limits; rows are named CASE/FEATURE/INTERFACE, and a round is 20 ms of each")
	flag.Parse()

	if *survey {
		if err := surveyCommand(o, *list, *page); err != nil {
			log.Fatal(err)
		}
		return
	}
	if *list {
		for _, r := range allRows() {
			fmt.Printf("%-28s %s\n", r.name, r.work)
		}
		return
	}
	results, err := loadResults(*keep)
	if err != nil {
		log.Fatal(err)
	}
	var failures []error
	for _, s := range scenarios {
		failures = append(failures, s.execute(o, results), results.save(*keep))
	}
	fmt.Print(markdown(results))
	if *page != "" {
		failures = append(failures, writePage(*page, results))
	}
	if err := errors.Join(failures...); err != nil {
		log.Fatal(err)
	}
}

// execute runs the sides in turn, and reverses their order each round. A side
// that fails does not stop the others.
func (s *scenario) execute(o options, all results) error {
	if !slices.ContainsFunc(s.rows, func(r *row) bool { return o.rows.MatchString(r.name) }) {
		return nil
	}
	rounds := o.rounds
	if s.maxRounds > 0 {
		rounds = min(rounds, s.maxRounds)
	}
	sides := slices.DeleteFunc(slices.Clone(s.sides), func(name side) bool { return !o.sides.MatchString(string(name)) })
	fresh := results{}
	var failures []error
	for round := range rounds {
		for _, name := range sides {
			start := time.Now()
			log.Printf("%s: %s, round %d", s.name, name, round+1)
			err := runTrial(s, name, o, fresh)
			log.Printf("  took %.0f s", time.Since(start).Seconds())
			if err != nil {
				log.Printf("  FAILED: %v", err)
				failures = append(failures, fmt.Errorf("%s failed on %s", s.name, name))
			}
		}
		slices.Reverse(sides)
	}
	all.replace(fresh)
	return errors.Join(failures...)
}
