// Package fleet simulates a morning of warehouse robots, and asks questions of
// the record. It works out each answer from the simulation itself, so that an
// archive's answers can be checked.
package fleet

import (
	"fmt"
	"time"
)

// Keys covers every key of the fleet.
const Keys = "fleet/**"

const (
	robots   = 6
	period   = 10 * time.Second
	readings = int(2 * time.Hour / period) // of each robot
)

// Start is when the robots set out.
var Start = time.Date(2025, time.March, 3, 8, 0, 0, 0, time.UTC)

// Reading is what a robot says of its battery.
type Reading struct {
	Key      string
	Time     time.Time
	Level    float64 // from 0 to 1
	Charging bool
}

// JSON returns the payload.
func (r Reading) JSON() []byte {
	return fmt.Appendf(nil, `{"level":%g,"charging":%t}`, r.Level, r.Charging)
}

// history returns a robot's readings, oldest first. Each robot drains at its
// own rate, and charges from a fifth until it is full.
func history(robot int) []Reading {
	const full = 10_000
	var all []Reading
	charge, charging := full, false
	for i := range readings {
		all = append(all, Reading{
			Key:   fmt.Sprintf("fleet/bot-%d/status/battery", robot),
			Time:  Start.Add(time.Duration(i) * period),
			Level: float64(charge) / full, Charging: charging,
		})
		if charging {
			charge = min(full, charge+80)
		} else {
			charge -= 4 + 4*robot
		}
		charging = charge <= full/5 || charging && charge < full
	}
	return all
}

// Readings returns all readings in the order of their arrival. Robot 2 is out
// of radio range from 08:25 to 08:35, and delivers those readings last.
func Readings() []Reading {
	var histories [robots][]Reading
	for i := range histories {
		histories[i] = history(i + 1)
	}
	var prompt, late []Reading
	for i := range readings {
		for robot, history := range histories {
			r := history[i]
			if minute := r.Time.Sub(Start).Minutes(); robot+1 == 2 && minute >= 25 && minute < 35 {
				late = append(late, r)
			} else {
				prompt = append(prompt, r)
			}
		}
	}
	return append(prompt, late...)
}
