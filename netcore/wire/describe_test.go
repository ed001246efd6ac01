package wire

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
)

// normal makes two descriptions comparable. It drops what is at its default,
// and what only the captures spell out: the bytes still have to match.
func normal(description fields) any {
	var tree any
	if err := json.Unmarshal(must.Get(json.Marshal(description)), &tree); err != nil {
		panic(err)
	}
	return prune("", tree)
}

var undescribed = []string{"messages", "data", "auth", "multilink", "shm", "lease_unit"}

var defaults = fields{"mapping": "receiver", "qos": 5.0, "priority": 5.0, "resolution": 10.0, "batch_size": 65535.0}

func prune(name string, v any) any {
	switch v := v.(type) {
	case fields:
		for name, member := range v {
			if v[name] = prune(name, member); v[name] == nil || slices.Contains(undescribed, name) {
				delete(v, name)
			}
		}
		if len(v) == 0 {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = prune("", v[i])
		}
		if len(v) == 0 {
			return nil
		}
	default:
		usual, special := defaults[name]
		if v == usual || v == false || v == "" || v == 0.0 && !special {
			return nil
		}
	}
	return v
}

func describe(t *testing.T, m any) fields {
	stage := map[bool]string{false: "SYN", true: "ACK"}
	switch m := m.(type) {
	case *Init:
		return fields{
			"type": "INIT_" + stage[m.Ack], "version": m.Version, "zid": m.ID.String(), "role": m.Mode.String(),
			"resolution": m.Resolution, "batch_size": m.BatchSize, "cookie": hex.EncodeToString(m.Cookie),
			"ext": fields{
				"qos": m.QoS && m.QoSLink == 0, "qos_link": m.QoSLink, "patch": m.Patch,
				"lowlatency": m.LowLatency, "compression": m.Compression,
			},
		}
	case *Open:
		lease, _ := leaseToWire(m.Lease)
		return fields{"type": "OPEN_" + stage[m.Ack], "lease": lease, "initial_sn": m.InitialSN, "cookie": hex.EncodeToString(m.Cookie)}
	case *Close:
		return fields{"type": "CLOSE", "session": m.Session, "reason": m.Reason}
	case *Frame:
		return fields{"type": "FRAME", "reliable": m.Reliable, "sn": m.SN, "ext": fields{"priority": m.Priority}}
	case *Fragment:
		return fields{"type": "FRAGMENT", "reliable": m.Reliable, "sn": m.SN, "more": m.More, "ext": fields{"priority": m.Priority, "first": m.First}}
	case Message:
		return describeNetwork(t, m)
	}
	return fields{"type": "KEEP_ALIVE"}
}

func describeNetwork(t *testing.T, m Message) fields {
	qos := must.Get(Inspect(m))
	ext := fields{"qos": uint8(qos.Priority()) | uint8(qos&^priorityMask)}
	switch m := m.(type) {
	case *Push:
		ext["node_id"] = m.NodeID
		return fields{"type": "PUSH", "key": describeKey(m.Key), "ext": ext, "body": describeSample(m.Sample)}
	case *Request:
		q := m.Query
		ext["node_id"], ext["target"], ext["timeout_ms"] = m.NodeID, m.Target, m.Timeout/time.Millisecond
		value := fields{"encoding": describeEncoding(q.Encoding), "payload": hex.EncodeToString(q.Payload)}
		return fields{"type": "REQUEST", "id": m.ID, "key": describeKey(m.Key), "ext": ext, "body": fields{
			"type": "QUERY", "consolidation": q.Consolidation, "parameters": q.Parameters,
			"ext": fields{"source": describeSource(q.Source), "value": value, "attachment": hex.EncodeToString(q.Attachment)},
		}}
	case *Response:
		ext["responder"] = describeSource(Source{ID: m.Responder.ID, Entity: m.Responder.Entity})
		body := describeSample(m.Sample)
		if m.Error {
			body["type"] = "ERR"
		} else {
			body = fields{"type": "REPLY", "body": body}
		}
		return fields{"type": "RESPONSE", "id": m.ID, "key": describeKey(m.Key), "ext": ext, "body": body}
	case *ResponseFinal:
		return fields{"type": "RESPONSE_FINAL", "id": m.ID, "ext": ext}
	case *Interest:
		return fields{
			"type": "INTEREST", "id": m.ID, "current": m.Current, "future": m.Future,
			"options": byte(m.Options) | m.Key.flags(), "key": describeKey(m.Key), "ext": ext,
		}
	case *Declare:
		ext["node_id"] = m.NodeID
		return fields{"type": "DECLARE", "interest_id": m.InterestID, "ext": ext, "body": describeDeclaration(m)}
	}
	oam := m.(*OAM)
	states := must.Get(DecodeLinkStates(oam.Body))
	if encoded := AppendLinkStates(nil, states); !slices.Equal(encoded, oam.Body) {
		t.Errorf("link states:\n got %x\nwant %x", encoded, oam.Body)
	}
	var list []fields
	for _, s := range states {
		list = append(list, fields{
			"options": s.append(nil)[0], "node": s.Node, "sn": s.Sequence, "zid": describeSource(Source{ID: s.ID})["zid"],
			"role_mask": s.Mode, "locators": s.Locators, "links": s.Links,
		})
	}
	return fields{"type": "OAM", "id": oam.ID, "ext": ext, "link_states": list}
}

func describeDeclaration(m *Declare) fields {
	if m.Kind == DeclareFinal {
		return fields{"type": "D_FINAL"}
	}
	entity := [...]string{"KEYEXPR", "SUBSCRIBER", "QUERYABLE", "TOKEN"}[m.Kind/2]
	if m.Kind%2 == 1 {
		return fields{"type": "U_" + entity, "id": m.ID, "ext": fields{"key": describeKey(m.Key)}}
	}
	info := fields{"complete": m.Complete, "distance": m.Distance}
	return fields{"type": "D_" + entity, "id": m.ID, "key": describeKey(m.Key), "ext": fields{"info": info}}
}

func describeKey(k Key) fields {
	return fields{"scope": k.Scope, "suffix": k.Suffix, "mapping": map[bool]string{true: "sender"}[k.SenderScope]}
}

func describeEncoding(e Encoding) fields {
	return fields{"id": e.ID, "schema": hex.EncodeToString([]byte(e.Schema))}
}

func describeSource(s Source) fields {
	if s.ID.IsZero() {
		return nil
	}
	return fields{"zid": s.ID.String(), "eid": s.Entity, "sn": s.Sequence}
}

func describeSample(s Sample) fields {
	d := fields{
		"type": map[bool]string{false: "PUT", true: "DEL"}[s.Delete], "encoding": describeEncoding(s.Encoding),
		"payload": hex.EncodeToString(s.Payload),
		"ext":     fields{"source": describeSource(s.Source), "attachment": hex.EncodeToString(s.Attachment)},
	}
	if !s.Timestamp.IsZero() {
		d["timestamp"] = s.Timestamp.String()
	}
	return d
}
