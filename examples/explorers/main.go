// Explorers has four explorers publish noisy Cap'n Proto observations of an
// image. A collector merges them in a grid and answers queries, a viewer draws
// its estimate, and a varve archives the observations, from which a restarted
// collector rebuilds the grid.
//
//	go -C examples/explorers run . [-o FILE.png]
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"image/png"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/varve-io/varve/examples/internal/stage"
	"github.com/varve-io/varve/netcore"
)

var noises = []float64{16, 22, 28, 34}

type expedition struct {
	archive           *stage.Stage
	explorers         []*explorer
	collector, viewer *netcore.Session
	// sent is the grid of a collector that never missed anything.
	sent grid
}

func main() {
	output := flag.String("o", "explorers.png", "the picture to write")
	flag.Parse()
	if err := run(context.Background(), *output); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, output string) (err error) {
	x := new(expedition)
	if x.archive, err = stage.New(); err != nil {
		return err
	}
	defer x.archive.Close()
	if err := x.open(ctx); err != nil {
		return err
	}
	var latest *view
	look := func() (err error) {
		latest, err = x.look(ctx)
		return err
	}
	for _, step := range []func() error{
		func() error { return x.startCollector(ctx) },
		func() error { return x.explore(ctx, 50) }, look,
		func() error { return x.explore(ctx, 200) }, look,
		x.stopCollector,
		func() error { return x.explore(ctx, 500) },
		func() error { return x.startCollector(ctx) }, look,
		func() error { return x.explore(ctx, 250) }, look,
	} {
		if err := step(); err != nil {
			return err
		}
	}

	var picture bytes.Buffer
	path, err := filepath.Abs(output)
	if err := errors.Join(err, png.Encode(&picture, latest.draw())); err != nil {
		return err
	}
	fmt.Printf("\nThe viewer draws the estimate, and its confidence beside it, in %s\n", path)
	return os.WriteFile(path, picture.Bytes(), 0o644)
}

func (x *expedition) open(ctx context.Context) (err error) {
	fmt.Printf("varve serve --store '%s' --history\n", archived)
	x.archive.Args = []string{"--store", archived, "--history"}
	if err := x.archive.Start(); err != nil {
		return err
	}
	fmt.Printf("%d explorers roam a %d×%d image. Their sensors are off by %v grey levels.\n", len(noises), width, height, noises)
	for i, noise := range noises {
		session, err := x.archive.Join(ctx, netcore.Client)
		if err != nil {
			return err
		}
		x.explorers = append(x.explorers, &explorer{
			key: fmt.Sprint("survey/log/explorer/", i+1), session: session, noise: noise,
			random: rand.New(rand.NewPCG(uint64(i), 7)), x: width * (2*i + 1) / (2 * len(noises)), y: height / 2,
		})
	}
	x.viewer, err = x.archive.Join(ctx, netcore.Client)
	return err
}

func (x *expedition) startCollector(ctx context.Context) (err error) {
	if x.collector, err = x.archive.Join(ctx, netcore.Client); err != nil {
		return err
	}
	replayed, err := startCollector(ctx, x.collector)
	if err == nil {
		fmt.Printf("\nA collector starts with an empty grid, and takes %d observations from the archive.\n", replayed)
	}
	return err
}

func (x *expedition) stopCollector() error {
	fmt.Println("\nThe collector stops, and its grid is lost.")
	return x.collector.Close()
}

func (x *expedition) explore(ctx context.Context, steps int) error {
	fmt.Printf("  Each explorer publishes %d observations.\n", steps)
	for _, e := range x.explorers {
		for range steps {
			payload, err := e.observe()
			if err == nil {
				err = errors.Join(x.sent.add(payload), e.session.Put(e.key, payload, netcore.WithEncoding(observationEncoding)))
			}
			if err != nil {
				return err
			}
		}
		if err := stage.RoundTrip(ctx, e.session, e.key); err != nil {
			return err
		}
	}
	return nil
}

// look fails unless the collector's estimate is, to the byte, that of all that was sent.
func (x *expedition) look(ctx context.Context) (v *view, err error) {
	want, err := x.sent.estimate()
	if err != nil {
		return nil, err
	}
	if err := stage.Await(func() (err error) {
		if v, err = fetchView(ctx, x.viewer); err == nil && !bytes.Equal(v.payload, want) {
			err = fmt.Errorf("the collector's grid of %d observations is not that of the %d sent", v.observations, x.sent.observations)
		}
		return err
	}); err != nil {
		return nil, err
	}
	coverage, distance := v.quality()
	fmt.Printf("  The viewer asks: %d observations cover %.0f%% of the image, which is off by %.1f grey levels.\n", v.observations, 100*coverage, distance)
	return v, nil
}
