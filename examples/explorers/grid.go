package main

import (
	"errors"
	"math"

	capnp "zombiezen.com/go/capnproto2"

	"github.com/varve-io/varve/examples/explorers/survey"
)

// unitWeight is the weight of a sensor whose noise is one grey level.
const unitWeight = 1 << 20

// grid weighs each observation by the inverse of its variance. Its sums are
// integers, so the order of the observations cannot change the result.
type grid struct {
	observations uint32
	weight, sum  [width * height]int64
}

// readObservation copies nothing: both results point into payload.
func readObservation(payload []byte) (o survey.Observation, pixels []byte, err error) {
	message, err := capnp.Unmarshal(payload)
	if err != nil {
		return o, nil, err
	}
	if o, err = survey.ReadRootObservation(message); err != nil {
		return o, nil, err
	}
	if pixels, err = o.Pixels(); err != nil {
		return o, nil, err
	}
	size := int(o.Size())
	if fits := int(o.X())+size <= width && int(o.Y())+size <= height && len(pixels) == size*size; !fits || !(o.Noise() >= 1) {
		return o, nil, errors.New("the observation lies outside the image, or its pixels or noise are wrong")
	}
	return o, pixels, nil
}

func (g *grid) add(payload []byte) error {
	o, pixels, err := readObservation(payload)
	if err != nil {
		return err
	}
	size, corner := int(o.Size()), int(o.Y())*width+int(o.X())
	weight := int64(unitWeight / (o.Noise() * o.Noise()))
	for i, pixel := range pixels {
		cell := corner + i/size*width + i%size
		g.weight[cell] += weight
		g.sum[cell] += weight * int64(pixel)
	}
	g.observations++
	return nil
}

// estimate returns an Estimate.
func (g *grid) estimate() ([]byte, error) {
	message, segment, err := capnp.NewMessage(capnp.SingleSegment(nil))
	if err != nil {
		return nil, err
	}
	estimate, err := survey.NewRootEstimate(segment)
	if err != nil {
		return nil, err
	}
	estimate.SetWidth(width)
	estimate.SetHeight(height)
	estimate.SetObservations(g.observations)
	means, meansErr := estimate.NewMean(width * height)
	standardErrors, err := estimate.NewError(width * height)
	if err := errors.Join(meansErr, err); err != nil {
		return nil, err
	}
	for cell, weight := range g.weight {
		means.Set(cell, float32(float64(g.sum[cell])/float64(max(weight, 1))))
		standardErrors.Set(cell, float32(math.Sqrt(unitWeight/float64(weight))))
	}
	return message.Marshal()
}
