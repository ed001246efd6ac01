package config

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
	"github.com/varve-io/varve/server/config/internal/tree"
)

var (
	flows = map[string]filter.Flow{"ingress": filter.Ingress, "egress": filter.Egress}

	dataMessages = map[string]filter.Message{"put": filter.Put, "delete": filter.Delete, "query": filter.Query, "reply": filter.Reply}

	congestions = map[string]netcore.Congestion{"block": netcore.Block, "drop": netcore.Drop, "block_first": netcore.BlockFirst}
	bestEfforts = map[string]bool{"reliable": false, "best_effort": true}
)

// readFilters reads the settings that change or hold back messages.
func readFilters(root value, node *netcore.Config) {
	parsed(root.get("namespace"), &node.Namespace, func(s string) (string, error) {
		if keyexpr.IsWild(s) {
			return "", errors.New("a namespace must not have wildcards")
		}
		return s, keyexpr.Validate(s)
	})
	f := &node.Filters
	f.Access = readAccess(root.get("access_control"))
	list(root.get("downsampling"), &f.Downsampling, readDownsampling)
	list(root.get("low_pass_filter"), &f.LowPass, readLowPass)
	list(root.get("qos", "network"), &f.Overwrites, readOverwrite)
	list(root.get("qos", "publication"), &node.PublicationQoS, readPublicationQoS)
}

// filled makes an empty list a problem. It would match nothing, where an absent
// one matches everything.
func (v value) filled() value {
	if v.isSet() && len(v.items()) == 0 {
		v.fail("the list must not be empty")
	}
	return v
}

// bits reads a list of names as the union of their values.
func bits[T ~uint8 | ~uint16](v value, choices map[string]T) (set T) {
	for _, item := range v.filled().items() {
		var bit T
		choice(item, &bit, choices)
		set |= bit
	}
	return set
}

// readLinks reads which links an item or a subject is for.
func readLinks(v value, s *filter.Subject) {
	v.get("interfaces").filled().texts(&s.Interfaces)
	known := map[string]string{}
	for _, name := range []string{"tcp", "udp", "tls", "quic", "ws", "serial", "unixsock-stream", "unixpipe", "vsock"} {
		known[name] = name
	}
	list(v.get("link_protocols").filled(), &s.Protocols, func(item value) (name string) { choice(item, &name, known); return name })
}

func readScope(v value) (s filter.Scope) {
	v.get("id").text(new(string))
	readLinks(v, &s.Subject)
	s.Flows, s.Messages = bits(v.get("flows"), flows), bits(v.get("messages").required(), dataMessages)
	return s
}

func readDownsampling(v value) filter.Downsampling {
	item := filter.Downsampling{Scope: readScope(v)}
	list(v.get("rules").required().filled(), &item.Rates, func(rule value) (r filter.Rate) {
		rule.get("key_expr").required().keyExpr(&r.KeyExpr)
		if freq := rule.get("freq").required(); freq.number(&r.Hertz) && !(r.Hertz >= 0) {
			freq.fail("want a number of messages a second, zero or more")
		}
		return r
	})
	return item
}

func readLowPass(v value) filter.LowPass {
	item := filter.LowPass{Scope: readScope(v)}
	v.get("key_exprs").required().filled().keyExprs(&item.KeyExprs)
	integer(v.get("size_limit").required(), &item.Limit, 0, math.MaxInt)
	return item
}

func readOverwrite(v value) filter.Overwrite {
	item := filter.Overwrite{Scope: readScope(v)}
	readIDs(v.get("zids"), &item.Subject)
	v.get("key_exprs").filled().keyExprs(&item.KeyExprs)
	parsed(v.get("payload_size"), new(string), func(s string) (string, error) {
		low, high, isRange := strings.Cut(s, "..")
		least, lowErr := strconv.ParseUint("0"+low, 10, strconv.IntSize-1)
		most, highErr := strconv.ParseUint("0"+high, 10, strconv.IntSize-1)
		if item.MinSize = int(least); high != "" {
			item.MaxSize = new(int(most))
		}
		if !isRange || lowErr != nil || highErr != nil {
			return "", errors.New(`want a range of bytes, such as "100..2000", "100.." or "..2000"`)
		}
		return s, nil
	})

	condition, change := v.get("qos"), v.get("overwrite").required()
	item.If, item.Set = readQoSFlags(condition), readQoSFlags(change)
	readPriority(condition.get("priority"), &item.If.Priority)
	if bestEffort := false; choice(condition.get("reliability"), &bestEffort, bestEfforts) {
		item.If.Mask, item.If.Flags = item.If.Mask|wire.BestEffort, item.If.Flags.With(wire.BestEffort, bestEffort)
	}
	if priority := change.get("priority"); priority.isKind(tree.Number) {
		integer(priority, &item.Shift, -7, 7)
	} else {
		readPriority(priority, &item.Set.Priority)
	}
	return item
}

func readQoSFlags(v value) (q filter.QoS) {
	if choice(v.get("congestion_control"), &q.Flags, map[string]wire.QoS{"block": wire.Block, "drop": 0, "block_first": wire.BlockFirst}) {
		q.Mask = wire.Block | wire.BlockFirst
	}
	if express := false; v.get("express").boolean(&express) {
		q.Mask, q.Flags = q.Mask|wire.Express, q.Flags.With(wire.Express, express)
	}
	return q
}

func readPriority[T ~uint8](v value, dst *T) {
	priorities := map[string]T{}
	for p := wire.RealTime; p <= wire.Background; p++ {
		priorities[p.String()] = T(p)
	}
	choice(v, dst, priorities)
}

func readPublicationQoS(v value) (rule netcore.PublicationQoS) {
	v.get("key_exprs").required().keyExprs(&rule.KeyExprs)
	v = v.get("config").required()
	readPriority(v.get("priority"), &rule.Priority)
	choice(v.get("congestion_control"), &rule.Congestion, congestions)
	if express := false; v.get("express").boolean(&express) {
		rule.Express = &express
	}
	if bestEffort := false; choice(v.get("reliability"), &bestEffort, bestEfforts) {
		rule.BestEffort = &bestEffort
	}
	localities := map[string]netcore.Locality{"any": netcore.Anywhere, "session_local": netcore.LocalOnly, "remote": netcore.RemoteOnly}
	if to := netcore.Anywhere; choice(v.get("allowed_destination"), &to, localities) {
		rule.Destination = &to
	}
	return rule
}
