package config

import (
	"reflect"
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

func TestFiltersAreRead(t *testing.T) {
	node := load(t, Flags{File: write(t, "c.json5", `{
		namespace: "site/one",
		access_control: {enabled: true, default_permission: "allow",
			rules: [{id: "r", messages: ["put", "liveliness_query"], flows: ["ingress"], permission: "deny", key_exprs: ["s/**"]}],
			subjects: [{id: "a", usernames: ["guest"], link_protocols: ["tls"], zids: ["a1"]}, {id: "b", cert_common_names: ["x"]}],
			policies: [{rules: ["r"], subjects: ["a"]}]},
		downsampling: [{id: "d", interfaces: ["lo"], messages: ["put"], rules: [{key_expr: "d/*", freq: 0.5}]}],
		low_pass_filter: [{flows: ["egress"], messages: ["reply"], key_exprs: ["**"], size_limit: 8}],
		qos: {
			publication: [{key_exprs: ["p"], config: {priority: "data_high", express: false, allowed_destination: "remote"}}],
			network: [{messages: ["query"], payload_size: "..9", qos: {reliability: "best_effort"}, overwrite: {priority: -1, congestion_control: "drop"}}]},
	}`)}).Node
	want := filter.Config{
		Access: &filter.Access{DefaultAllow: true, Policies: []filter.Policy{
			{
				Subject: filter.Subject{Users: []string{"guest"}, Protocols: []string{"tls"}, IDs: []hlc.ID{{0xa1}}},
				Rules:   []filter.Rule{{Messages: filter.Put | filter.LivelinessQuery, Flows: filter.Ingress, KeyExprs: []string{"s/**"}}},
			},
			{Subject: filter.Subject{CommonNames: []string{"x"}}},
		}},
		Downsampling: []filter.Downsampling{{
			Scope: filter.Scope{Subject: filter.Subject{Interfaces: []string{"lo"}}, Messages: filter.Put}, Rates: []filter.Rate{{KeyExpr: "d/*", Hertz: 0.5}},
		}},
		LowPass: []filter.LowPass{{Scope: filter.Scope{Flows: filter.Egress, Messages: filter.Reply}, KeyExprs: []string{"**"}, Limit: 8}},
		Overwrites: []filter.Overwrite{{
			Scope: filter.Scope{Messages: filter.Query}, MaxSize: new(9), Shift: -1,
			If: filter.QoS{Mask: wire.BestEffort, Flags: wire.BestEffort}, Set: filter.QoS{Mask: wire.Block | wire.BlockFirst},
		}},
	}
	if !reflect.DeepEqual(node.Filters, want) {
		t.Errorf("got %+v\nwant %+v", node.Filters, want)
	}
	publication := []netcore.PublicationQoS{{KeyExprs: []string{"p"}, Priority: netcore.DataHigh, Express: new(false), Destination: new(netcore.RemoteOnly)}}
	if node.Namespace != "site/one" || !reflect.DeepEqual(node.PublicationQoS, publication) {
		t.Errorf("got %q, %+v", node.Namespace, node.PublicationQoS)
	}
}

func TestFiltersThatWouldNotDoWhatTheySayAreRefused(t *testing.T) {
	const rule = `rules: [{id: "r", messages: ["put"], permission: "deny", key_exprs: ["s"]}]`
	for text, want := range map[string]string{
		`{namespace: "a/*"}`: "must not have wildcards",
		`{access_control: {enabled: true, ` + rule + `, subjects: [{id: "s"}]}}`:                                              "no policy applies",
		`{access_control: {enabled: true, ` + rule + `, subjects: [{id: "s"}], policies: [{rules: ["q"], subjects: ["s"]}]}}`: `"q" is not one of the ids r`,
		`{access_control: {` + rule + `}}`:                                          "add enabled: true",
		`{access_control: {enabled: true, subjects: [{id: "s", usernames: []}]}}`:   "must not be empty",
		`{access_control: {enabled: true, subjects: [{id: "s", username: ["a"]}]}}`: "usernames",
		`{access_control: {enabled: true, subjects: [{id: "s"}, {id: "s"}]}}`:       "used twice",
		`{low_pass_filter: [{messages: ["get"], key_exprs: ["a"], size_limit: 1}]}`: `"get" is not one of`,
		`{downsampling: [{messages: ["put"], rules: [{key_expr: "a", freq: -1}]}]}`: "zero or more",
		`{qos: {network: [{messages: ["put"], payload_size: "5", overwrite: {}}]}}`: "want a range",
	} {
		_, err := Load(Flags{File: write(t, "c.json5", text), Data: "data"})
		wantAll(t, err, want)
	}
}
