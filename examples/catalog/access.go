package main

import (
	"crypto/rand"
	"fmt"

	"github.com/varve-io/varve/examples/internal/stage"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

// owner is the user of the peer that serves the catalog. Each tenant is a user too.
const owner = "owner"

// passwords are by user.
type passwords map[string]string

func (p passwords) login(user string) func(*netcore.Config) {
	return func(c *netcore.Config) { c.Transport.Auth.User, c.Transport.Auth.Password = user, p[user] }
}

// configure gives the varve a storage for each tenant, and rules under which a
// tenant can read its own keys and do nothing else. The "@" keeps wildcards from
// straying; these rules stop a tenant that asks for another by name.
func configure(router *stage.Stage) (passwords, error) {
	users, dictionary := passwords{}, ""
	var parts []rig.Config
	var everyKey []string
	var rules, subjects, policies []rig.Config
	allow := func(id string, keys []string, flows []string, messages ...string) string {
		rules = append(rules, rig.Config{"id": id, "permission": "allow", "key_exprs": keys, "flows": flows, "messages": messages})
		return id
	}
	addUser := func(name string, rules ...string) {
		users[name] = rand.Text()
		dictionary += fmt.Sprintf("%s:%s\n", name, users[name])
		subjects = append(subjects, rig.Config{"id": name, "usernames": []string{name}})
		policies = append(policies, rig.Config{"subjects": []string{name}, "rules": rules})
	}
	for _, tenant := range tenants {
		keys := []string{keyOf(tenant, "**")}
		everyKey = append(everyKey, keys...)
		parts = append(parts, rig.Storage(tenant, keys[0], rig.Config{"volume": "pebble"}))
		addUser(tenant,
			allow(tenant+"-asks", keys, []string{"ingress"}, "query", "declare_subscriber"),
			allow(tenant+"-hears", keys, []string{"egress"}, "reply", "put", "delete"))
	}
	addUser(owner, allow("all", everyKey, []string{"ingress", "egress"},
		"put", "delete", "query", "reply", "declare_subscriber", "declare_queryable"))

	file, err := router.WriteFile("users", dictionary)
	router.Config = rig.Merge(append(parts, rig.Config{
		"transport/auth/usrpwd/dictionary_file": file,
		"access_control": rig.Config{
			"enabled": true, "default_permission": "deny", "rules": rules, "subjects": subjects, "policies": policies,
		},
	})...)
	return users, err
}
