package s3_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/s3"
	"github.com/varve-io/varve/backends/spool"
	. "github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// bucket is a place, and a plain S3 client for it.
type bucket struct {
	Place
	*sdk.Client
	settings *s3.Settings
	t        testing.TB
}

var buckets atomic.Int32

func newBucket(t testing.TB, server *rig.Service) *bucket {
	relay := testkit.StartRelay(t, server.Address)
	b := &bucket{t: t, settings: &s3.Settings{
		Bucket: fmt.Sprint("bucket-", buckets.Add(1)), AccessKey: rig.S3AccessKey, SecretKey: rig.S3SecretKey,
	}}
	b.Client = sdk.New(sdk.Options{
		BaseEndpoint: &server.URL, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(rig.S3AccessKey, rig.S3SecretKey, ""),
	})
	b.Place = b.at(server.URL, "http://"+relay.Address)
	b.Cut, b.Heal = relay.Cut, relay.Heal
	return b
}

// at returns the place on that server, as reached by url.
func (b *bucket) at(server, url string) Place {
	return Place{
		URL: server, At: func(url string) Place { return b.at(server, url) }, LastRequest: []string{"PUT", "/journal/"},
		Dump: func() string { return fmt.Sprint(b.contents("")) },
		Remote: func(storage spool.Storage) spool.Remote {
			settings := *b.settings
			settings.URL = url
			return must.Get(s3.New(b.t.Context(), settings, storage))
		},
	}
}

func (b *bucket) contents(prefix string) map[string]string {
	listing, err := b.ListObjectsV2(b.t.Context(), &sdk.ListObjectsV2Input{Bucket: &b.settings.Bucket, Prefix: &prefix})
	must.Pass(b.t, err)
	all := map[string]string{}
	for _, o := range listing.Contents {
		// It may have been tidied away meanwhile.
		if got, err := b.GetObject(b.t.Context(), &sdk.GetObjectInput{Bucket: &b.settings.Bucket, Key: o.Key}); err == nil {
			body, err := io.ReadAll(got.Body)
			must.Pass(b.t, err)
			all[*o.Key] = Unpacked(body)
		}
	}
	return all
}

func TestS3(t *testing.T) {
	server := testkit.StartS3(t)
	Run(t, func(t *testing.T) Place { return newBucket(t, server).Place })
	for name, test := range map[string]func(*testing.T, *bucket){
		"values are objects":                       testObjects,
		"zenohd's objects open in place":           testZenohd,
		"history is packed":                        testPacking,
		"a wrong secret is named, unseen":          testWrongSecret,
		"a late sweep removes nothing":             testLateSweep,
		"a passing refusal renames nothing":        testPassingRefusals,
		"a lost answer stops no start":             testLostAnswers,
		"a broken listing is an error":             testPaging,
		"other programs' changes are followed":     testFollow,
		"a scan of history reads ahead":            testReadAhead,
		"a page that a successor replaces is kept": testLatePage,
		"a reader opens beside a busy owner":       testReaderBesideOwner,
		"TLS":                                      testTLS,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBucket(t, server))
		})
	}
	t.Run("a late request harms nothing", func(t *testing.T) {
		t.Parallel()
		testLateRequests(t, func(t *testing.T) *bucket { return newBucket(t, server) })
	})
}

func TestAGatewaysNotFoundIsAnOutage(t *testing.T) {
	gateway := httptest.NewServer(http.NotFoundHandler())
	defer gateway.Close()
	remote, err := s3.New(t.Context(), s3.Settings{URL: gateway.URL, Bucket: "bucket", AccessKey: "a", SecretKey: "s"}, Storage(false))
	must.Pass(t, err)
	_, _, err = remote.ReadLease(t.Context())
	for _, err := range []error{err, remote.Prepare(t.Context(), false)} {
		if !errors.Is(err, backends.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkS3(b *testing.B) {
	server := testkit.StartS3(b)
	Benchmark(b, func(b *testing.B) Place { return newBucket(b, server).At(server.URL) })
}

func testObjects(t *testing.T, b *bucket) {
	n := Start(t, b.Place, Storage(false))
	e := Put(1, "s/a/b", `{"x":1}`)
	e.Encoding.ID = 5
	n.Write(e, Put(1, "s", "root"), Put(1, "s/gone", "x"))
	n.Drain()
	n.Write(Put(2, "s/a", "parent"), Remove(backends.Delete, 2, "s/gone"))
	n.Drain()
	all := b.contents("")
	if _, kept := all["gone"]; kept || all["a/b"] != `{"x":1}` || all["a.##z"] != "parent" || all["@@none_key@@"] != "root" {
		t.Errorf("the bucket holds %q", all)
	}
	head, err := b.HeadObject(t.Context(), &sdk.HeadObjectInput{Bucket: &b.settings.Bucket, Key: aws.String("a/b")})
	if must.Pass(t, err); *head.ContentType != "application/json" || head.Metadata["zenoh-timestamp"] != e.Timestamp.String() {
		t.Errorf("the object has type %s and metadata %v", *head.ContentType, head.Metadata)
	}
}

func testZenohd(t *testing.T, b *bucket) {
	_, err := b.CreateBucket(t.Context(), &sdk.CreateBucketInput{Bucket: &b.settings.Bucket})
	must.Pass(t, err)
	stamp := Put(5, "", "").Timestamp
	for name, field := range map[string]string{"/a/b": "zenoh-timestamp", "/@@none_key@@": "zenoh-timestamp", "old": "timestamp_uhlc"} {
		_, err := b.PutObject(t.Context(), &sdk.PutObjectInput{
			Bucket: &b.settings.Bucket, Key: &name, Body: strings.NewReader(fmt.Sprintf("%-5000s", name)),
			ContentEncoding: aws.String("text/plain"), Metadata: map[string]string{field: stamp.String()},
		})
		must.Pass(t, err)
	}
	n := NewNode(t, b.Place, Storage(false))
	if err := n.Open(); err == nil || !strings.Contains(err.Error(), "reuse_bucket") {
		t.Fatalf("a bucket in use gave %v", err)
	}
	b.settings.Reuse = true
	must.Pass(t, n.Open())
	replies, err := Ask(n.Ledger, "s/**")
	if must.Pass(t, err); len(replies) != 3 {
		t.Fatalf("got %d values", len(replies))
	}
	for _, e := range replies {
		if e.Timestamp != stamp || n.Options.FormatEncoding(e.Encoding) != "text/plain" || len(e.Payload) != 5000 {
			t.Errorf("%s came back as %.80v", e.Key, e)
		}
	}
	n.Write(Put(4, "s", "too old"), Put(6, "s/a/b", "new"), Remove(backends.Delete, 6, "s/old"))
	n.Rebuild()
	n.Expect("s/**", "[s=/@@none_key@@        s/a/b=new]")
}

func testPacking(t *testing.T, b *bucket) {
	b.settings.Interval = time.Hour
	n := Start(t, b.Place, Storage(true))
	const rounds, perRound = 30, 1000
	for round := range rounds {
		var events []backends.Event
		for i := range perRound {
			events = append(events, Put(round*perRound+i, fmt.Sprint("s/", i%10), fmt.Sprint(i)))
		}
		n.Write(events...)
		n.Drain()
	}
	n.Rebuild()
	if segments := len(b.contents(".varve/history/")); segments > 4 {
		t.Errorf("%d small uploads left %d segments", rounds, segments)
	}
	if replies, err := Ask(n.Ledger, "s/**?_time=[..]"); err != nil || len(replies) != rounds*perRound {
		t.Errorf("got %d samples, %v", len(replies), err)
	}
}

func testWrongSecret(t *testing.T, b *bucket) {
	b.settings.SecretKey = "wrong-secret"
	text := fmt.Sprint(NewNode(t, b.Place, Storage(false)).Open())
	if !strings.Contains(text, "403") || strings.Contains(text, "wrong-secret") || strings.Contains(text, rig.S3AccessKey) {
		t.Errorf("a wrong secret gave %s", text)
	}
}

func testFollow(t *testing.T, b *bucket) {
	b.settings.Interval = time.Millisecond
	n := Start(t, b.Place, Storage(false))
	n.Follow()
	for _, body := range []string{"added", "changed"} {
		must.Get(b.PutObject(t.Context(), &sdk.PutObjectInput{Bucket: &b.settings.Bucket, Key: aws.String("k"), Body: strings.NewReader(body)}))
		testkit.EventuallyEqual(t, "[s/k="+body+"]", func() string { return n.List("s/**") })
	}
}
