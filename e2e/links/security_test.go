package links

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

func writeFile(t *testing.T, text string) string {
	path := shortPath(t) + ".json"
	must.Pass(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func configFile(t *testing.T, parts ...config) string {
	text, err := rig.Merge(parts...).JSON()
	must.Pass(t, err)
	return writeFile(t, string(text))
}

func command(t *testing.T, args ...string) *exec.Cmd { return exec.Command(testkit.Binary(t), args...) }

func users(t *testing.T, lines string) config {
	return config{"transport/auth/usrpwd/dictionary_file": writeFile(t, lines)}
}

func login(user, password string) config {
	return config{"transport/auth/usrpwd": config{"user": user, "password": password}}
}

type authority struct {
	*rig.Authority
	t *testing.T
}

func newAuthority(t *testing.T) authority {
	a, err := rig.NewAuthority(t.TempDir())
	must.Pass(t, err)
	return authority{a, t}
}

func (a authority) trusted() config { return config{"transport/link/tls/root_ca_certificate": a.File} }

// mutual lets a node listen and dial under a name.
func (a authority) mutual(name string) config {
	certificate, key, err := a.Issue(name)
	must.Pass(a.t, err)
	return rig.Merge(a.trusted(), config{"transport/link/tls": config{
		"enable_mtls":        true,
		"listen_certificate": certificate, "listen_private_key": key,
		"connect_certificate": certificate, "connect_private_key": key,
	}})
}

// admitted tries a stock client and varve's own, which must fare alike.
func admitted(t *testing.T, endpoint string, parts ...config) bool {
	t.Helper()
	_, err := testkit.Newest.TryStart(t, "client", append(parts, testkit.Connect(endpoint))...)
	own := testkit.Run(t, command(t, "pub", "k", "v", "-e", endpoint, "-c", configFile(t, parts...)))
	if (err == nil) != (own.Code == 0) {
		t.Errorf("the stock client got %v, and varve's %+v", err, own)
	}
	return err == nil
}

func TestCertificatesDecideWhoConnects(t *testing.T) {
	for _, protocol := range []string{"tls", "quic"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			ca, other := newAuthority(t), newAuthority(t)
			endpoint, robot := protocol+"/"+testkit.Address(t), ca.mutual("robot")
			// The certificate is for 127.0.0.1, so this one has the wrong name.
			misnamed := protocol + "/" + strings.Replace(testkit.Address(t), "127.0.0.1", "127.0.0.2", 1)
			alsoOn(testkit.NewVarve(t, ca.mutual("router")), endpoint, misnamed)
			anyName := config{"transport/link/tls/verify_name_on_connect": false}
			for name, c := range map[string]struct {
				endpoint string
				parts    []config
				want     bool
			}{
				"right certificate":           {endpoint, []config{robot}, true},
				"no certificate":              {endpoint, []config{ca.trusted()}, false},
				"another authority's":         {endpoint, []config{other.mutual("robot"), ca.trusted()}, false},
				"untrusted router":            {endpoint, []config{robot, other.trusted()}, false},
				"wrong name":                  {misnamed, []config{robot}, false},
				"name not checked":            {misnamed, []config{robot, anyName}, true},
				"authority is checked anyway": {misnamed, []config{robot, anyName, other.trusted()}, false},
			} {
				if admitted(t, c.endpoint, c.parts...) != c.want {
					t.Errorf("%s: want admitted = %v", name, c.want)
				}
			}
		})
	}
}

func TestCertificatesInEndpointOptions(t *testing.T) {
	t.Parallel()
	ca, endpoint := newAuthority(t), "tls/"+testkit.Address(t)
	certificate, keyFile, err := ca.Issue("router")
	must.Pass(t, err)
	key, err := os.ReadFile(keyFile)
	must.Pass(t, err)
	encoded := base64.StdEncoding.EncodeToString(key)
	varve := alsoOn(testkit.NewVarve(t), endpoint+"#listen_certificate_file="+certificate+";listen_private_key_base64="+encoded)
	if !admitted(t, endpoint+"#root_ca_certificate_file="+ca.File) || admitted(t, endpoint) {
		t.Error("trust does not follow the endpoint's option")
	}
	_, status := varve.HTTP("GET", "/@varve/status", "")
	_, admin := varve.HTTP("GET", "/@/local/**", "")
	if shown := varve.Log() + status + admin; !strings.Contains(shown, endpoint) || strings.Contains(shown, encoded[40:80]) {
		t.Errorf("want the locator and not the key: %s", shown)
	}
}

func TestPasswordsDecideWhoConnects(t *testing.T) {
	t.Parallel()
	varve := testkit.StartVarve(t, users(t, "\ufeff# robots\r\n\r\n alice : se:cret \r\n#bob:gone\r\n"))
	if !admitted(t, varve.Endpoint, login("alice", "se:cret")) {
		t.Error("the right password was refused")
	}
	for _, wrong := range []config{login("alice", "se"), login("#bob", "gone"), nil} {
		if admitted(t, varve.Endpoint, wrong) {
			t.Errorf("%v was admitted", wrong)
		}
	}
	logs(t, varve, "authentication failed")
	if status, _ := varve.HTTP("GET", "/k", ""); status != 401 {
		t.Errorf("HTTP without a password: %d", status)
	}
}

func newKeyPair(t *testing.T) (settings config, publicFile string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must.Pass(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	publicFile = writeFile(t, encode("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&key.PublicKey)))
	private := writeFile(t, encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
	return config{"transport/auth/pubkey": config{"public_key_file": publicFile, "private_key_file": private}}, publicFile
}

// Only stock nodes dial here: one that listens knows no keys, and admits nobody.
func TestPublicKeysDecideWhoConnects(t *testing.T) {
	t.Parallel()
	own, _ := newKeyPair(t)
	known, knownFile := newKeyPair(t)
	unknown, _ := newKeyPair(t)
	varve := testkit.StartVarve(t, own, config{"transport/auth/pubkey/known_keys_file": knownFile})
	if !admitted(t, varve.Endpoint, known) || admitted(t, varve.Endpoint, unknown) || admitted(t, varve.Endpoint) {
		t.Error("admission does not follow the known keys")
	}
}

func TestAccessRulesSeeTheCertificateName(t *testing.T) {
	for _, protocol := range []string{"tls", "quic"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			ca, endpoint := newAuthority(t), protocol+"/"+testkit.Address(t)
			alsoOn(testkit.NewVarve(t, ca.mutual("router"), testkit.Storage("s", "k"), config{"access_control": config{
				"enabled": true, "default_permission": "allow",
				"rules":    []config{{"id": "r", "permission": "deny", "messages": []string{"put"}, "key_exprs": []string{"k"}}},
				"subjects": []config{{"id": "s", "cert_common_names": []string{"guest"}}},
				"policies": []config{{"rules": []string{"r"}, "subjects": []string{"s"}}},
			}}), endpoint)
			for name, want := range map[string]int{"owner": 0, "guest": 1} {
				if got := testkit.Run(t, command(t, "put", "k", "v", "-e", endpoint, "-c", configFile(t, ca.mutual(name)))); got.Code != want {
					t.Errorf("%s: %+v", name, got)
				}
			}
		})
	}
}
