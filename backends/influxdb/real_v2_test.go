//go:build influxdb2

package influxdb_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends/influxdb"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// create posts to the JSON API of 2.x, and decodes the answer into result.
func create(t *testing.T, url, body string, result any) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), "POST", url, strings.NewReader(body))
	must.Pass(t, err)
	request.Header.Set("Authorization", "Token "+v2Account.Secret)
	response, err := http.DefaultClient.Do(request)
	must.Pass(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		t.Fatalf("%s gave %s", url, response.Status)
	}
	must.Pass(t, json.NewDecoder(response.Body).Decode(result))
}

func TestInfluxDB2(t *testing.T) {
	server := testkit.StartInfluxDB2(t)
	var setup struct{ Org struct{ ID string } }
	create(t, server.URL+"/api/v2/setup", fmt.Sprintf(`{"username":"root","org":"test","bucket":"first","token":%q}`, v2Account.Secret), &setup)
	newBucket := func(t *testing.T) *database {
		d, account := newDatabase(t, server), influxdb.Account{Name: setup.Org.ID, Secret: v2Account.Secret}
		d.settings.V2, d.settings.Admin, d.settings.User, d.login = true, account, account, account
		return d
	}
	runOn(t, newBucket, cases{
		"a bucket is created and dropped": func(t *testing.T, d *database) { testLife(t, d, d.Place) },
		"a retention period needs a ttl": func(t *testing.T, d *database) {
			create(t, d.url+"/api/v2/buckets", fmt.Sprintf(`{"orgID":%q,"name":%q,"retentionRules":[{"type":"expire","everySeconds":7200}]}`,
				setup.Org.ID, d.settings.Database), new(any))
			testTwoHours(t, d, d.Place)
		},
		"a token for one bucket is enough": func(t *testing.T, d *database) {
			var bucket struct{ ID string }
			create(t, d.url+"/api/v2/buckets", fmt.Sprintf(`{"orgID":%q,"name":%q}`, setup.Org.ID, d.settings.Database), &bucket)
			resource := fmt.Sprintf(`"resource":{"type":"buckets","id":%q,"orgID":%q}`, bucket.ID, setup.Org.ID)
			var granted struct{ Token string }
			create(t, d.url+"/api/v2/authorizations",
				fmt.Sprintf(`{"orgID":%q,"permissions":[{"action":"read",%s},{"action":"write",%[2]s}]}`, setup.Org.ID, resource), &granted)
			d.settings.User.Secret, d.settings.Admin.Secret, d.settings.Create = granted.Token, granted.Token, false
			purgeAndRebuild(Start(t, d.Place, Storage(true)))
		},
	})
}
