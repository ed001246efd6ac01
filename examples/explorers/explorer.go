package main

import (
	"math"
	"math/rand/v2"

	capnp "zombiezen.com/go/capnproto2"

	"github.com/varve-io/varve/examples/explorers/survey"
	"github.com/varve-io/varve/netcore"
)

const (
	width, height = 192, 128
	// sight is the side of the square that an explorer sees, and stride its longest step.
	sight, stride = 16, 12
)

var observationEncoding = netcore.ParseEncoding("application/capnp;Observation")

// truth is the image that nobody sees whole: a sun above layers of sediment.
func truth(x, y int) float64 {
	u, v := float64(x), float64(y)
	switch depth := v - 56 - 9*math.Sin(u/23) - 4*math.Sin(u/9); {
	case depth > 0:
		return 105 - depth/2 + 35*math.Copysign(1, math.Sin(depth/2.6))
	case math.Hypot(u-140, v-24) < 13:
		return 215
	default:
		return 150 + v/3
	}
}

// explorer walks the image at random, with a sensor that adds noise.
type explorer struct {
	key     string
	session *netcore.Session
	noise   float64
	random  *rand.Rand
	x, y    int
}

// observe takes a step, and returns an Observation of the new place.
func (e *explorer) observe() ([]byte, error) {
	e.x = min(max(e.x+e.random.IntN(2*stride+1)-stride, 0), width-sight)
	e.y = min(max(e.y+e.random.IntN(2*stride+1)-stride, 0), height-sight)
	pixels := make([]byte, sight*sight)
	for i := range pixels {
		seen := truth(e.x+i%sight, e.y+i/sight) + e.noise*e.random.NormFloat64()
		pixels[i] = byte(math.Round(min(max(seen, 0), 255)))
	}

	message, segment, err := capnp.NewMessage(capnp.SingleSegment(nil))
	if err != nil {
		return nil, err
	}
	observation, err := survey.NewRootObservation(segment)
	if err != nil {
		return nil, err
	}
	observation.SetX(uint16(e.x))
	observation.SetY(uint16(e.y))
	observation.SetSize(sight)
	observation.SetNoise(float32(e.noise))
	if err := observation.SetPixels(pixels); err != nil {
		return nil, err
	}
	return message.Marshal()
}
