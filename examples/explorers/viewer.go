package main

import (
	"context"
	"errors"
	"image"
	"image/color"
	"math"

	capnp "zombiezen.com/go/capnproto2"

	"github.com/varve-io/varve/examples/explorers/survey"
	"github.com/varve-io/varve/netcore"
)

const (
	zoom, gap = 3, 12
	// A standard error of halfSure grey levels is drawn as half confidence.
	halfSure = 8
)

var unseen = color.RGBA{R: 16, G: 24, B: 40, A: 255}

// view is an Estimate, read in place.
type view struct {
	payload      []byte
	observations int
	mean, error  capnp.Float32List
}

func fetchView(ctx context.Context, session *netcore.Session) (*view, error) {
	for reply, err := range session.Get(ctx, estimateKey) {
		if err != nil {
			return nil, err
		}
		return readView(reply.Payload)
	}
	return nil, errors.New("no collector answers")
}

func readView(payload []byte) (*view, error) {
	message, err := capnp.Unmarshal(payload)
	if err != nil {
		return nil, err
	}
	estimate, err := survey.ReadRootEstimate(message)
	if err != nil {
		return nil, err
	}
	means, meansErr := estimate.Mean()
	standardErrors, err := estimate.Error()
	if err := errors.Join(meansErr, err); err != nil {
		return nil, err
	}
	if estimate.Width() != width || means.Len() != width*height || standardErrors.Len() != width*height {
		return nil, errors.New("the estimate is of another image")
	}
	return &view{payload, int(estimate.Observations()), means, standardErrors}, nil
}

// confidence runs from 0, for a cell that nobody saw, towards 1.
func (v *view) confidence(cell int) float64 { return halfSure / (halfSure + float64(v.error.At(cell))) }

// quality returns the share of cells seen, and how far they are from the truth
// as a root mean square.
func (v *view) quality() (coverage, distance float64) {
	var seen, squares float64
	for cell := range width * height {
		if v.confidence(cell) > 0 {
			off := float64(v.mean.At(cell)) - truth(cell%width, cell/width)
			seen, squares = seen+1, squares+off*off
		}
	}
	return seen / (width * height), math.Sqrt(squares / seen)
}

// draw puts the estimate on the left, and its confidence on the right: the
// brighter, the surer.
func (v *view) draw() image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, 2*width*zoom+gap, height*zoom))
	for y := range height * zoom {
		for x := range width * zoom {
			cell := y/zoom*width + x/zoom
			left, right := unseen, unseen
			if sure := v.confidence(cell); sure > 0 {
				grey := uint8(v.mean.At(cell))
				left = color.RGBA{R: grey, G: grey, B: grey, A: 255}
				right = color.RGBA{R: uint8(16 + 239*sure*sure*sure), G: uint8(24 + 231*sure), B: uint8(70 + 110*sure), A: 255}
			}
			picture.SetRGBA(x, y, left)
			picture.SetRGBA(width*zoom+gap+x, y, right)
		}
	}
	return picture
}
