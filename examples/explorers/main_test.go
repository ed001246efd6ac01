package main

import (
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestThePictureShowsTheImage(t *testing.T) {
	testkit.Binary(t)
	path := filepath.Join(t.TempDir(), "out.png")
	if err := run(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	picture, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	var off float64
	for cell := range width * height {
		_, grey, _, _ := picture.At(cell%width*zoom, cell/width*zoom).RGBA()
		off += math.Abs(float64(grey>>8)-truth(cell%width, cell/width)) / (width * height)
	}
	if off > noises[0]/3 {
		t.Errorf("the picture is off by %.1f grey levels, hardly better than one look", off)
	}
}

func TestObservationsAreReadInPlace(t *testing.T) {
	e := explorer{noise: 20, random: rand.New(rand.NewPCG(1, 1))}
	payload, err := e.observe()
	if err != nil {
		t.Fatal(err)
	}
	_, pixels, err := readObservation(payload)
	if err != nil || &pixels[0] != &payload[len(payload)-sight*sight] {
		t.Errorf("the pixels were copied, or not read: %v", err)
	}
	for size := range len(payload) {
		if err := new(grid).add(payload[:size]); err == nil {
			t.Fatalf("an observation cut to %d bytes was taken", size)
		}
	}
}
