package alignment

import (
	"slices"

	"github.com/varve-io/varve/hlc"
)

// stockAnswer answers one query of zenohd's dialect. Long lists are split over
// several replies: zenohd follows each up alone, and neither side holds all.
type stockAnswer struct {
	*Responder
	data  Snapshot
	reply func(Message) error

	events eventList
}

func (a *stockAnswer) run(now hlc.Time, query []byte) error {
	r := readStock(query)
	var (
		cold      bool
		intervals []interval
		slots     []slotSum
	)
	switch tag := r.tag(); {
	case r.Failed:
	case tag == askDiscovery:
		id := appendStockString(appendTag(nil, tellDiscovery), a.cfg.Node.String())
		return a.reply(Message{Payload: []byte(varveMark), Attachment: id})
	case tag == askAll:
		return a.all()
	case tag == askEvents:
		return a.values(r)
	case tag == askDiff:
		cold, intervals, slots = r.bool(), r.intervals(), r.slots(false)
	case tag == askIntervals:
		intervals = r.intervals()
	case tag == askSubIntervals:
		slots = r.slots(false)
	default:
		r.Fail()
	}
	if r.Failed {
		return errMalformed
	}
	if cold {
		if err := a.coldEra(a.cfg.erasAt(now)); err != nil {
			return err
		}
	}
	if err := a.subIntervals(intervals); err != nil {
		return err
	}
	return a.metadata(slots)
}

func (a *stockAnswer) coldEra(era eras) error {
	if era.warm == 0 {
		return nil
	}
	var list []intervalSum
	flush := func() error {
		m := Message{Attachment: appendIntervalSums(appendTag(nil, tellIntervals), list)}
		list = list[:0]
		return a.reply(m)
	}
	for sum, err := range slotSums(a.data, a.cfg.Settings, 0, era.warm-1) {
		if err != nil {
			return err
		}
		if last := len(list) - 1; last >= 0 && list[last].interval == sum.interval {
			list[last].fingerprint ^= sum.fingerprint
			continue
		}
		if len(list) == a.cfg.Limits.Batch {
			if err := flush(); err != nil {
				return err
			}
		}
		list = append(list, intervalSum{sum.interval, sum.fingerprint})
	}
	return flush()
}

func (a *stockAnswer) subIntervals(intervals []interval) error {
	slices.Sort(intervals)
	for batch := range slices.Chunk(slices.Compact(intervals), a.cfg.Limits.Batch) {
		var list []slotSum
		for _, i := range batch {
			for sum, err := range slotSums(a.data, a.cfg.Settings, i, i) {
				if err != nil {
					return err
				}
				list = append(list, sum)
			}
		}
		if err := a.reply(Message{Attachment: appendSlots(appendTag(nil, tellSubIntervals), list, true)}); err != nil {
			return err
		}
	}
	return nil
}

func (a *stockAnswer) metadata(slots []slotSum) error {
	slices.SortFunc(slots, func(a, b slotSum) int { return a.compare(b.slot) })
	for _, s := range slices.Compact(slots) {
		from, to, ok := a.cfg.slotSpan(s.slot)
		if !ok {
			continue
		}
		for state, err := range a.data.States(from, to, false) {
			if err == nil {
				err = a.list(state)
			}
			if err != nil {
				return err
			}
		}
	}
	return a.flush()
}

// all sends deletes as metadata. Given one as a retrieval, zenohd logs it but
// keeps the stored value, and then agrees in its digest with data that differs.
func (a *stockAnswer) all() error {
	for state, err := range a.data.States(0, hlc.MaxTime, true) {
		switch {
		case err != nil:
		case state.Deleted:
			err = a.list(state)
		default:
			err = a.retrieval(state)
		}
		if err != nil {
			return err
		}
	}
	return a.flush()
}

// values sends each key's present value, which may be newer than the one asked
// for. Deletes are never asked for: their metadata says all.
func (a *stockAnswer) values(r stockReader) error {
	for range r.count(minEventBytes) {
		asked := r.state(a.cfg.StripPrefix)
		if r.Failed {
			break
		}
		state, err := a.data.Value(&asked)
		if err == nil && state != nil {
			err = a.retrieval(state)
		}
		if err != nil {
			return err
		}
	}
	if r.Failed {
		return errMalformed
	}
	return nil
}

func (a *stockAnswer) retrieval(s *State) error {
	event := appendState(appendTag(make([]byte, 0, 128), tellRetrieval), s, a.cfg.StripPrefix)
	return a.reply(Message{Payload: s.Payload, Encoding: s.Encoding, Attachment: event})
}

func (a *stockAnswer) list(s *State) error {
	a.events.add(tellEvents, s, a.cfg.StripPrefix)
	if a.events.count < a.cfg.Limits.Batch && len(a.events.bytes) < a.cfg.Limits.PageBytes {
		return nil
	}
	return a.flush()
}

func (a *stockAnswer) flush() error {
	if a.events.count == 0 {
		return nil
	}
	return a.reply(a.events.take())
}
