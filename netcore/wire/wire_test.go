package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

var (
	testKey    = Key{Scope: 300, SenderScope: true, Suffix: "/room/7"}
	testSource = Source{hlc.ID{1, 2, 3}, 70000, math.MaxUint32}
	testSample = Sample{
		Timestamp: hlc.Timestamp{Time: 1<<63 + 5, ID: hlc.ID{15: 9}}, Encoding: Encoding{5, "s"}, Source: testSource,
		Attachment: []byte{}, Payload: []byte("value"), Unknown: Extensions(nil).AppendUint(13, 7).AppendFlag(14),
	}
	testPush    = Push{Key: testKey, QoS: Block.WithPriority(Background), NodeID: 9, Sample: testSample}
	testRequest = Request{ID: 1 << 31, Key: testKey, NodeID: 2, Target: TargetAllComplete, Budget: 3, Timeout: time.Minute, Query: Query{
		ConsolidationLatest, "a=é", testSource, true, Encoding{CustomEncoding, "x/y"}, []byte("ask"), []byte("tag"),
		Extensions(nil).AppendBytes(14, []byte("plan")),
	}}
	testResponse = Response{
		ID: 4, Key: testKey, QoS: Express, Responder: Responder{hlc.ID{7}, 1}, Sample: testSample,
		Consolidation: ConsolidationNone, Unknown: Extensions(nil).AppendFlag(9),
	}
)

// uncaptured has the messages and fields that the captures lack.
var uncaptured = []any{
	&testPush, &testRequest, &testResponse,
	&Response{Error: true, Sample: Sample{Source: testSource, Payload: []byte{}, Unknown: Extensions(nil).AppendFlag(9)}},
	&Interest{ID: 1, Future: true, Options: WantTokens | Aggregate, NodeID: 3},
	&Declare{Kind: UndeclareKeyExpr, ID: 65535},
	&Declare{Kind: DeclareQueryable, Key: testKey, Distance: 500},
	&Declare{Kind: UndeclareToken, Key: Key{Scope: 200, Suffix: strings.Repeat("k", 300)}},
	&OAM{ID: 77},
	&Fragment{Frame: Frame{Priority: RealTime, SN: math.MaxUint32}, More: true, Drop: true},
	&Init{Version: Version, ID: hlc.ID{1}, Mode: Peer, BatchSize: 256, Region: "north", Varve: true},
	&Open{Ack: true, Lease: 1500 * time.Millisecond, RemoteBound: BoundSouth},
	&Join{Version: Version, ID: hlc.ID{2}, Mode: Router, Lease: time.Second, QoS: true, Patch: 1, Next: [8]NextSN{1: {1 << 27, 2}, 5: {3, 4}}},
}

func encode(m any) []byte {
	if c, ok := m.(codec); ok {
		return c.Append(nil)
	}
	return Append(nil, m.(Message))
}

func TestRoundTripAndTruncation(t *testing.T) {
	for _, want := range uncaptured {
		b := encode(want)
		got, again, rest, err := recode(b)
		if push, ok := got.(*Push); ok && push.Sample.Attachment == nil {
			t.Error("an empty attachment became none")
		}
		if err != nil || len(rest) > 0 || !bytes.Equal(again, b) || !reflect.DeepEqual(flatten(got), flatten(want)) {
			t.Errorf("%T: %v\n got %+v\nwant %+v", want, err, got, want)
		}
		for n := 1; n < len(b); n++ {
			if _, _, _, err := recode(b[:n]); !errors.Is(err, ErrMalformed) {
				t.Errorf("%T cut to %d of %d bytes: %v", want, n, len(b), err)
			}
		}
	}
}

// flatten clears the chaining bits, which mean nothing inside Extensions.
func flatten(m any) any {
	switch m := m.(type) {
	case *Push:
		c := *m
		c.Sample.Unknown = c.Sample.Unknown.Chain()
		return c
	case *Response:
		c := *m
		c.Sample.Unknown = c.Sample.Unknown.Chain()
		return c
	}
	return m
}

func TestVarintStopsAtNineBytes(t *testing.T) {
	for v, want := range map[uint64]string{0: "00", 300: "ac02", 1 << 63: "808080808080808080", math.MaxUint64: "ffffffffffffffffff"} {
		b := AppendVarint(nil, v)
		if got, rest, err := Varint(append(b, 1)); hex.EncodeToString(b) != want || got != v || len(rest) != 1 || err != nil || varintLen(v) != len(b) {
			t.Errorf("%d: encoded as %x, decoded as %d, %v", v, b, got, err)
		}
	}
}

func TestBadMessagesNameTheirFault(t *testing.T) {
	for input, want := range map[string]string{
		"3d0001ff0100":               "not UTF-8",
		"1d8080040100":               "out of range",
		"9d001f0100":                 "unknown mandatory extension",
		"9d00610100":                 "invalid body type",
		"1d00811200":                 "unknown mandatory extension", // shared memory, which is never agreed
		"1d000700":                   "neither PUT nor DEL",
		"1d0021050100" + "00":        "id is zero",
		"1d0001ffffffffffffffffff00": "ends too early",
		"9c0100340303":               "unknown target",
		"1e09":                       "unknown declaration",
		"01090301":                   "unknown role",
	} {
		if _, _, _, err := recode(must.Get(hex.DecodeString(input))); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
	if _, err := DecodeLinkStates(AppendVarint(nil, 1<<40)); !errors.Is(err, ErrMalformed) {
		t.Errorf("a count beyond the input: %v", err)
	}
	for _, m := range []Message{
		&Push{Key: Key{Suffix: strings.Repeat("k", MaxKey+1)}},
		&Response{Sample: Sample{Encoding: ParseEncoding(strings.Repeat("e", MaxSchema+1))}},
		&Request{Query: Query{Parameters: "\xff"}},
	} {
		if _, err := Inspect(m); !errors.Is(err, ErrMalformed) {
			t.Errorf("%T would be sent", m)
		}
	}
}

func TestUnknownExtensionsAroundKnownOnesAreKept(t *testing.T) {
	input := must.Get(hex.DecodeString("1d00" + "81" + "ad07" + "c30161" + "4e0162" + "00"))
	original := bytes.Clone(input)
	m, encoded, _, err := recode(input)
	if err != nil || !bytes.Equal(input, original) || hex.EncodeToString(encoded) != "1d0081c30161ad074e016200" {
		t.Fatalf("got %x, %v", encoded, err)
	}
	kept := m.(*Push).Sample.Unknown
	number, _ := kept.Uint(13)
	body, _ := kept.Bytes(14)
	if _, still := kept.Without(nil, 13).Uint(13); number != 7 || string(body) != "b" || kept.Flag(14) || still {
		t.Errorf("got %x", kept)
	}
}

func TestScoutingAndWeights(t *testing.T) {
	if got := hex.EncodeToString((&Scout{Version: Version, Modes: Router | Peer}).Append(nil)); got != "010903" {
		t.Errorf("SCOUT is %s", got)
	}
	for want, got := range map[codec]codec{
		&Scout{Version, Client, hlc.ID{1, 2}}:                         new(Scout),
		&Hello{Version, hlc.ID{3}, Peer, []string{"tcp/127.0.0.1:1"}}: new(Hello),
	} {
		if _, err := got.Decode(want.Append(nil)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	want := []LinkState{{Node: 1, Sequence: 1 << 40, Links: []uint64{2, 3}, Weights: []uint16{0, 900}, Gateway: true}}
	if got, err := DecodeLinkStates(AppendLinkStates(nil, want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSizeHintReadsThePayloadLength(t *testing.T) {
	b := Append(nil, &Push{Sample: Sample{Payload: make([]byte, 100_000)}})
	if got := new(Decoder).SizeHint(b[:50]); got != uint64(len(b)) {
		t.Errorf("got %d, want %d", got, len(b))
	}
}

func TestDataMessagesAllocateNothing(t *testing.T) {
	var d Decoder
	buffer := make([]byte, 0, 1024)
	allocations := testing.AllocsPerRun(100, func() {
		push, request, response := testPush, testRequest, testResponse
		b := Append(Append(Append(buffer, &push), &request), &response)
		for len(b) > 0 {
			_, b, _ = d.Decode(b, true)
		}
	})
	if allocations != 0 || d.response.ID != testResponse.ID {
		t.Errorf("%v allocations", allocations)
	}
}

// checkStable requires that whatever decodes encodes to a form that decodes to itself.
func checkStable(t *testing.T, b []byte) {
	_, _ = DecodeLinkStates(b)
	_, _ = new(Scout).Decode(b)
	_, _ = new(Hello).Decode(b)
	for len(b) > 0 {
		_, first, rest, err := recode(b)
		if err != nil {
			return
		}
		if _, second, left, err := recode(first); err != nil || len(left) > 0 || !bytes.Equal(first, second) {
			t.Fatalf("%x became %x, then %x: %v", b, first, second, err)
		}
		b = rest
	}
}

func seeds(t testing.TB) (inputs [][]byte) {
	for _, batch := range loadCaptures(t) {
		inputs = append(inputs, batch.body)
	}
	for _, m := range uncaptured {
		inputs = append(inputs, encode(m))
	}
	return inputs
}

func TestDamagedInputIsRefusedOrStable(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, seed := range seeds(t) {
		for range 100 {
			b := bytes.Clone(seed)
			for range 1 + rng.IntN(3) {
				b[rng.IntN(len(b))] ^= 1 << rng.IntN(8)
			}
			checkStable(t, b)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(checkStable)
}

func BenchmarkForwardPush(b *testing.B) {
	input := Append(nil, &Push{Key: Key{Suffix: "bench/route/0"}, QoS: Block, Sample: Sample{Timestamp: testSample.Timestamp, Payload: make([]byte, 128)}})
	var d Decoder
	var out []byte
	for b.Loop() {
		m, _, _ := d.Decode(input, true)
		out = Append(out[:0], m)
	}
}

func TestLocatorsAreBounded(t *testing.T) {
	for _, c := range []struct {
		count, length int
		taken         bool
	}{{maxLocators, MaxLocator, true}, {maxLocators + 1, 1, false}, {1, MaxLocator + 1, false}} {
		hello := Hello{Version, hlc.ID{3}, Peer, slices.Repeat([]string{strings.Repeat("l", c.length)}, c.count)}
		if _, err := new(Hello).Decode(hello.Append(nil)); (err == nil) != c.taken {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
