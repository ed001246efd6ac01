package storage

import (
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

// Mark sends one of the marks of package receipt, if the asker wants them. A
// stock router that loses a link ends the query without an error, so only a
// missing end mark tells the asker that an answer was cut short.
func Mark(q *netcore.Query, mark string) {
	if selector.Parameters(q.Parameters).Has(receipt.Marks) {
		_ = q.Report([]byte(mark), textEncoding) // routing tells an asker that this cannot reach
	}
}
