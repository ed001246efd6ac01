package membership

import (
	"reflect"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

const now = 1_790_000_000 * hlc.Second

var founded = Group{Time: now - 1000*hlc.Second, ID: hlc.ID{1}}

func entry(id byte) Entry {
	return Entry{Replica: hlc.ID{id}, Node: hlc.ID{id}, Storage: "s", Born: founded.Time + hlc.Time(id), Durable: true, Group: founded}
}

func groupOf(size int) *Roster {
	r := &Roster{Self: entry(1), Group: founded}
	for id := 2; id <= size; id++ {
		r.Others = append(r.Others, entry(byte(id)))
	}
	return r
}

func newcomer(t *testing.T, stored []byte, collected hlc.Time) *Roster {
	t.Helper()
	self := entry(99)
	self.Group = Group{}
	r, err := Open(self, stored, collected)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// holding is a replica that has values from before its birth, or none.
type holding bool

func (h holding) Holds(from, _ hlc.Time) bool { return bool(h) && from == 0 }
func (holding) Archives(hlc.Time) bool        { return false }

func TestNewcomerPullsFromAMajorityOrHalfAPair(t *testing.T) {
	for size, want := range map[int]int{1: 1, 2: 1, 3: 2, 4: 3, 5: 3} {
		r := newcomer(t, nil, 0)
		r.Hear(groupOf(size), now, now, holding(false))
		for id := 1; id <= want; id++ {
			if r.Promote(); r.Standing(&r.Self) != Joining {
				t.Fatalf("joined a group of %d after %d pulls", size, id-1)
			}
			r.Pulled(&Roster{Self: entry(byte(id)), Group: founded}, now, now)
		}
		if r.Promote(); r.Standing(&r.Self) != Member {
			t.Errorf("has not joined a group of %d after %d pulls", size, want)
		}
	}
}

func TestRestoredBackupIsDoubtfulOnlyIfOlderThanTheCollection(t *testing.T) {
	backup := groupOf(1)
	backup.Advance(now-100*hlc.Second, 200*time.Second, hlc.MaxTime)
	for collected, want := range map[hlc.Time]bool{now - 200*hlc.Second: false, now - 50*hlc.Second: true} {
		r, group := newcomer(t, backup.Append(nil), backup.Collected), groupOf(3)
		if got := r.Standing(&r.Self); got != Alone || len(r.Others) > 0 {
			t.Fatalf("a restored replica is %s", got)
		}
		group.Collected = collected
		if r.Hear(group, now, now, holding(true)); r.Standing(&r.Self) != Joining || r.Doubtful() != want {
			t.Errorf("collected %v ago: %s, doubtful %v", now.Sub(collected), r.Standing(&r.Self), r.Doubtful())
		}
	}
}

func TestRosterSurvivesItsEncodingAndRefusesOthers(t *testing.T) {
	r := groupOf(3)
	r.Collected, r.informed, r.Others[0].Pulled, r.Others[1].Forgotten = 1, 2, 3, true
	r.cleared, r.settled = 4, 5
	stored := r.Append(nil)
	if got, err := Decode(stored); err != nil || !reflect.DeepEqual(got, r) {
		t.Errorf("%+v, %v", got, err)
	}
	for end := range len(stored) {
		if _, err := Decode(stored[:end]); err == nil {
			t.Fatalf("%d of %d bytes decode", end, len(stored))
		}
	}
	stored[0]++
	if _, err := Decode(stored); err == nil {
		t.Error("a newer format decodes")
	}
}

func TestBackupOfAStaleReplicaIsStale(t *testing.T) {
	backup, group := groupOf(1), groupOf(3)
	backup.Stale, backup.informed, group.Collected = true, now, now-50*hlc.Second
	r := newcomer(t, backup.Append(nil), 0)
	if r.Hear(group, now, now, holding(true)); r.Standing(&r.Self) != Stale {
		t.Errorf("it is %s", r.Standing(&r.Self))
	}
}

func TestRestartsWithNewIDsCrowdNobodyOut(t *testing.T) {
	r := groupOf(2)
	for n := range MaxEntries + 5 {
		id := hlc.ID{byte(n), byte(n >> 8), 1}
		zenohd := r.Meet(Entry{Replica: id, Node: id, Zenohd: true}, now)
		if zenohd == nil {
			t.Fatalf("start %d is not met", n)
		}
		zenohd.Reachable = false
	}
	if r.Meet(entry(3), now) == nil || r.Find(hlc.ID{2}) == nil || len(r.Others) != MaxEntries {
		t.Errorf("the roster has %d entries, and lacks a durable replica", len(r.Others))
	}
}

func TestWhatAReplicaClaimedAloneLetsNoGroupCollect(t *testing.T) {
	r, group := newcomer(t, nil, 0), groupOf(1)
	r.Advance(now, 0, hlc.MaxTime)
	for range 2 {
		group.Hear(r, now, now, holding(false))
		group.Pulled(r, now, now)
		if group.Advance(now, time.Second, hlc.MaxTime); group.Collected != 0 {
			t.Fatalf("collects beside a replica that is %s", r.Standing(&r.Self))
		}
		r.Hear(group, now, now, holding(false))
		r.Pulled(group, now-999*hlc.Second, now)
		r.Promote()
	}
}

func TestAPullFromAnotherHeirLeavesANewcomerBehind(t *testing.T) {
	heir := func(of byte) Entry {
		e := entry(of)
		e.Replica, e.Born, e.Group = hlc.ID{of, 1}, now, Group{}
		return e
	}
	r, member, other := &Roster{Self: heir(2)}, groupOf(3), &Roster{Self: heir(3), Group: founded}
	member.Others = append(member.Others, r.Self)
	member.Find(r.Self.Replica).Pulled = now
	r.Hear(member, now, now, holding(false))
	r.Hear(other, now, now, holding(false))
	if r.Pulled(other, now, now); !r.Behind() {
		t.Error("it answers gets before it has a member's data")
	}
	if r.Pulled(member, now, now); r.Behind() {
		t.Error("it is passed over with a member's data")
	}
}
