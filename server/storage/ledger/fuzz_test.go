package ledger

import "testing"

func FuzzIndexEntries(f *testing.F) {
	var block logBlock
	block.add("a/b")
	block.add("a/c")
	f.Add(block.bytes)
	f.Add((&tally{sums: [setCount]Sum{{1, 2}, {}, {3, 4}}, values: 5, logged: 6}).append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second tally
		if first.decode(b) == nil && first.largest() != 0 && (second.decode(first.append(nil)) != nil || first != second) {
			t.Errorf("%+v came back as %+v", first, second)
		}
		_ = eachLoggedKey(b, func(key string) {
			if len(key) > len(b) {
				t.Errorf("%d bytes gave a key of %d", len(b), len(key))
			}
		})
	})
}
