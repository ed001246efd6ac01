package alignment

import (
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Message is the content of a publication, a query or a reply.
type Message struct {
	Payload    []byte
	Encoding   Encoding
	Attachment []byte
}

// RequestID tells the queries of one Engine apart.
type RequestID uint64

// Request is a query for every queryable that matches Key, with no
// consolidation.
type Request struct {
	ID  RequestID
	Key string
	Message
	Timeout time.Duration
	// Bulk asks for a priority below that of live traffic.
	Bulk bool
}

// Network carries an Engine's messages, and may lose, delay or reorder them.
// Its methods own what they are given, and never call back into the Engine.
type Network interface {
	Publish(key string, m Message)
	// Ask is followed by Engine.Reply for each reply, then by Engine.Finish.
	Ask(Request)
	// Cancel says that the replies to a request are of no more use.
	Cancel(RequestID)
}

// What an Engine must hear, from other nodes only.
const (
	// StockDigests matches the digests of zenohd's dialect.
	StockDigests = stockDigestPrefix + "*/*"
	// Announcements matches varve replicas' digests and liveliness tokens.
	Announcements = announcementPrefix + "*/*"

	stockDigestPrefix  = "@-digest/"
	announcementPrefix = "@varve/replica/"
)

// varveMark is the attachment of a varve node's stock digests, and the payload
// of its answer to a discovery. zenohd ignores both.
const varveMark = "varve"

// group is a configuration fingerprint.
type group uint64

func (g group) String() string { return strconv.FormatUint(uint64(g), 10) }

func (g group) stockDigestKey(node hlc.ID) string {
	return stockDigestPrefix + node.String() + "/" + g.String()
}

func (g group) stockAlignerKey(node string) string {
	return "@zid/" + node + "/" + g.String() + "/aligner"
}

func (g group) announcementKey(replica hlc.ID) string {
	return announcementPrefix + g.String() + "/" + replica.String()
}

func (g group) nativeAlignerKey(replica hlc.ID) string {
	return "@varve/align/" + g.String() + "/" + replica.String()
}

func parseStockDigestKey(key string) (g group, node hlc.ID, ok bool) {
	rest, ok := strings.CutPrefix(key, stockDigestPrefix)
	id, number, _ := strings.Cut(rest, "/")
	return parseKeyChunks(number, id, ok)
}

func parseAnnouncementKey(key string) (g group, replica hlc.ID, ok bool) {
	rest, ok := strings.CutPrefix(key, announcementPrefix)
	number, id, _ := strings.Cut(rest, "/")
	return parseKeyChunks(number, id, ok)
}

func parseKeyChunks(number, idText string, ok bool) (group, hlc.ID, bool) {
	if !ok {
		return 0, hlc.ID{}, false
	}
	g, numberErr := strconv.ParseUint(number, 10, 64)
	id, idErr := hlc.ParseID(idText)
	return group(g), id, numberErr == nil && idErr == nil
}
