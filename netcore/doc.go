// Package netcore is a Zenoh 1.x node in pure Go: router, peer or client, with
// an API to publish, subscribe, query and answer.
//
// [Open] gives an application a [Session] on a node of its own. A server makes
// a [Node] and takes as many sessions from it as it has parts.
//
// # Handlers
//
// A subscriber's or queryable's handler runs on the goroutine of the link, or
// the local sender, that delivered the message. Messages from one sender come
// in order; those from several may come at once. A handler may block, which
// slows that sender and holds up all else on its link, so it must not wait for
// a reply from the network.
//
// What a handler is given is borrowed: its strings and slices point into a
// buffer that is reused once it returns. Call Clone or Keep to hold on to it.
// Iterators hand out copies that are the caller's own.
package netcore
