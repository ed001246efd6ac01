package filter

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/varve-io/varve/netcore/keyexpr"
)

// maxViews bounds the encoded views of one query.
const maxViews = 64 << 10

// Views says which keys the nodes on a query's way will let its asker see. It
// travels with the query, so that a storage elsewhere can leave the others out
// of a page. Those nodes still judge each reply, so it can only narrow an answer.
type Views []Rights

// DecodeViews reads what Rights.AddView wrote. Anything else hides nothing.
func DecodeViews(encoded []byte) (views Views) {
	if len(encoded) > maxViews || json.Unmarshal(encoded, &views) != nil {
		return nil
	}
	for _, view := range views {
		for _, rule := range slices.Concat(view.Subjects...) {
			if slices.ContainsFunc(rule.KeyExprs, func(expr string) bool { return keyexpr.Validate(expr) != nil }) {
				return nil
			}
		}
	}
	return views
}

// AddView returns encoded views with one more: the rules of r on reading under keyExpr.
func (r *Rights) AddView(encoded []byte, keyExpr string) ([]byte, error) {
	view := Rights{DefaultAllow: r.DefaultAllow, Subjects: make([][]Rule, len(r.Subjects))}
	for i, rules := range r.Subjects {
		for _, rule := range rules {
			rule.KeyExprs = slices.DeleteFunc(slices.Clone(rule.KeyExprs), func(expr string) bool { return !keyexpr.Intersects(expr, keyExpr) })
			if rule.Messages &= Query | Reply; rule.Messages != 0 && len(rule.KeyExprs) > 0 {
				view.Subjects[i] = append(view.Subjects[i], rule)
			}
		}
	}
	encoded, err := json.Marshal(append(DecodeViews(encoded), view))
	if err == nil && len(encoded) > maxViews {
		err = fmt.Errorf("%w: the rules on %.200s take over %d KiB; ask for fewer keys", ErrDenied, keyExpr, maxViews>>10)
	}
	return encoded, err
}

// Show reports whether a reply on a valid key would reach the asker.
func (v Views) Show(key string) bool {
	for i := range v {
		if !v[i].Permits(Egress, Reply, key) {
			return false
		}
	}
	return true
}
