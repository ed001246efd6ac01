package main

import (
	"math"
	"strconv"
)

// unit says how to print a figure, and which way is better.
type unit struct {
	moreIsBetter bool
	// smallest is the value of one of the first suffix; each later suffix is
	// step times the one before.
	smallest, step float64
	suffixes       []string
}

var (
	perSecond = unit{true, 1, 1000, []string{"/s", "k/s", "M/s"}}
	howMany   = unit{true, 1, 1000, []string{"", "k", "M"}}
	inSeconds = unit{false, 1e-9, 1000, []string{" ns", " µs", " ms", " s"}}
	inBytes   = unit{false, 1, 1024, []string{" B", " KiB", " MiB", " GiB"}}
	inCores   = unit{false, 0.01, 1, []string{"% of a core"}}
)

func (u unit) format(value float64) string {
	value /= u.smallest
	i := 0
	for ; value >= u.step && i+1 < len(u.suffixes); i++ {
		value /= u.step
	}
	return digits(value, 3) + u.suffixes[i]
}

// advantage returns how many times better ours is than theirs.
func (u unit) advantage(ours, theirs float64) float64 {
	if u.moreIsBetter {
		return ours / theirs
	}
	return theirs / ours
}

// digits prints value with n significant digits, or all of its whole part.
func digits(value float64, n int) string {
	if value == 0 || math.IsInf(value, 0) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', max(0, n-1-int(math.Floor(math.Log10(value)))), 64)
}

func times(ratio float64) string {
	if ratio < 10 {
		return digits(ratio, 3) + "x"
	}
	return digits(ratio, 2) + "x"
}
