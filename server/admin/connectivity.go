package admin

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

// declareConnectivity shows the neighbours under @/<id>/session, to gets and
// as events. As in zenohd, only the node's own sessions see them.
func (s *Space) declareConnectivity(session *netcore.Session) error {
	root, local := "@/"+s.Node.ID().String()+"/session", netcore.WithLocality(netcore.LocalOnly)
	_, queryErr := session.Queryable(root+"/**", func(q *netcore.Query) {
		for _, n := range s.Node.Neighbours() {
			records := describeNeighbour(n)
			for _, key := range slices.Sorted(maps.Keys(records)) {
				replier{q, root}.under(key).json(records[key])
			}
		}
	}, local)

	// A put or delete fails only once the node is closed.
	announced := map[hlc.ID][]string{}
	_, eventErr := session.OnConnectivity(func(change netcore.Connectivity) {
		id := change.Neighbour.ID
		if !change.Connected {
			for _, key := range slices.Backward(announced[id]) {
				_ = session.Delete(root+"/"+key, local)
			}
			delete(announced, id)
			return
		}
		neighbour, _ := s.Node.Routing().Neighbour(id) // it may have left again
		neighbour.ID, neighbour.Mode = id, change.Neighbour.Mode
		records := describeNeighbour(neighbour)
		announced[id] = slices.Sorted(maps.Keys(records))
		for _, key := range announced[id] {
			_ = session.Put(root+"/"+key, encode(records[key]), netcore.WithEncoding(samplejson.JSON), local)
		}
	})
	return errors.Join(queryErr, eventErr)
}

func describeNeighbour(n netcore.Neighbour) map[string]object {
	key := "transport/unicast/" + n.ID.String()
	records := map[string]object{key: {"zid": n.ID, "whatami": n.Mode.String(), "is_qos": n.QoS, "is_shm": false}}
	var priorities object
	if n.QoS {
		priorities = object{"start": "Control", "end": "Background"}
	}
	for _, link := range n.Links {
		records[fmt.Sprintf("%s/link/%d", key, xxh3.HashString(link.Local+" "+link.Remote))] = object{
			"src": link.Local, "dst": link.Remote, "group": nil, "mtu": link.MTU, "is_streamed": link.Streamed,
			"interfaces": append([]string{}, link.Interfaces...), "auth_identifier": orNull(link.CommonName),
			"priorities": priorities, "reliability": map[bool]string{true: "Reliable", false: "BestEffort"}[link.Reliable],
		}
	}
	return records
}
