package replica

import "testing"

func TestWaitingWorkIsBounded(t *testing.T) {
	var a answers
	if !a.enter(maxWaitingBytes) || !a.enter(1) || a.enter(1) {
		t.Error("queries are not taken up to the limit, and no further")
	}
	if a.leave(1); !a.enter(1) {
		t.Error("a query that ended left no room")
	}

	var in inbox
	in.init()
	if in.add(maxInboxBytes-1, func() {}); in.full() != nil {
		t.Error("the inbox is full too early")
	}
	if in.add(1, func() {}); in.full() == nil {
		t.Error("the inbox is not full at its limit")
	}
	if in.drain(t.Context()); in.full() != nil {
		t.Error("the inbox stays full")
	}
}
