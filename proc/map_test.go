package proc

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func layout(size int, daemonOf func(rank int) int) []Vpid {
	daemons := make([]Vpid, size)
	for rank := range daemons {
		daemons[rank] = Vpid(daemonOf(rank))
	}
	return daemons
}

const million = 1_000_000

var largeLayouts = []struct {
	name     string
	daemonOf func(rank int) int
	maxBytes int
}{
	{"by slot", func(rank int) int { return rank / 128 }, 24},
	{"by node", func(rank int) int { return 5 + rank%7813 }, 24},
	{"one node", func(int) int { return 3 }, 12},
	{"one rank each", func(rank int) int { return rank }, 12},
	{"by node around a lost one", func(rank int) int { return rank%1000 + min(rank%1000/500, 1) }, 24},
	{"by slot on 1000 uneven nodes", func(rank int) int { return rank/2000*2 + min(rank%2000/700, 1) }, 8000},
	{"by node on 1000 uneven nodes", func(rank int) int {
		if rank < million/2 {
			return rank % 1000
		}
		return rank % 500 * 2
	}, 4000},
}

func TestLargeMapsAreSmall(t *testing.T) {
	for _, tc := range largeLayouts {
		t.Run(tc.name, func(t *testing.T) {
			daemons := layout(million, tc.daemonOf)
			m := NewMap(daemons)
			if data, _ := m.MarshalBinary(); len(data) > tc.maxBytes {
				t.Errorf("takes %d bytes, want at most %d", len(data), tc.maxBytes)
			}
			if !slices.Equal(m.Expand(), daemons) {
				t.Error("Expand differs from the input")
			}
			if allocs := testing.AllocsPerRun(10, func() { m.Locate(million - 1) }); allocs != 0 {
				t.Errorf("Locate allocates %v times", allocs)
			}
		})
	}
}

// drawLayout strings together repeated patterns, since uniformly random layouts
// would seldom repeat.
func drawLayout(t *rapid.T) []Vpid {
	base := rapid.SampledFrom([]Vpid{0, 1000, math.MaxUint32 - 3}).Draw(t, "base")
	var daemons []Vpid
	for range rapid.IntRange(0, 4).Draw(t, "parts") {
		var round []Vpid
		for range rapid.IntRange(1, 3).Draw(t, "spans") {
			first, block := rapid.IntRange(0, 7).Draw(t, "first"), rapid.IntRange(1, 3).Draw(t, "block")
			round = append(round, layout(rapid.IntRange(1, 9).Draw(t, "ranks"), func(rank int) int {
				return int(base) + first + rank/block
			})...)
		}
		daemons = append(daemons, slices.Repeat(round, rapid.IntRange(1, 4).Draw(t, "rounds"))...)
	}
	return daemons
}

// checkAgainst compares every query with what a plain list of daemons gives.
func checkAgainst(t interface{ Fatalf(string, ...any) }, m Map, daemons []Vpid) {
	var shares []Share
	ranksOf := make(map[Vpid][]Rank)
	for rank, daemon := range daemons {
		want := Place{daemon, len(ranksOf[daemon])}
		if got, ok := m.Locate(Rank(rank)); got != want || !ok {
			t.Fatalf("Locate(%d) = %v, %v, want %v", rank, got, ok, want)
		}
		if want.LocalRank == 0 {
			shares = append(shares, Share{Daemon: daemon})
		}
		ranksOf[daemon] = append(ranksOf[daemon], Rank(rank))
	}
	for i, share := range shares {
		shares[i].Ranks = len(ranksOf[share.Daemon])
		for _, daemon := range []Vpid{share.Daemon - 1, share.Daemon, share.Daemon + 1} {
			if got := m.Ranks(daemon); !slices.Equal(got, ranksOf[daemon]) {
				t.Fatalf("Ranks(%d) = %v, want %v", daemon, got, ranksOf[daemon])
			}
		}
	}
	if got := m.Shares(); !slices.Equal(got, shares) {
		t.Fatalf("Shares() = %v, want %v", got, shares)
	}
	if m.Size() != len(daemons) || !slices.Equal(m.Expand(), daemons) {
		t.Fatalf("got %d ranks on %v, want %v", m.Size(), m.Expand(), daemons)
	}
	for _, rank := range []Rank{Rank(len(daemons)), RankWildcard, RankInvalid} {
		if _, ok := m.Locate(rank); ok {
			t.Fatalf("Locate found rank %d of %d", rank, len(daemons))
		}
	}
}

func TestMapAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		daemons := drawLayout(t)
		m := NewMap(daemons)
		checkAgainst(t, m, daemons)
		if err := m.Validate(); err != nil {
			t.Fatal(err)
		}
		data, _ := m.MarshalBinary()
		var decoded Map
		if err := decoded.UnmarshalBinary(data); err != nil || !reflect.DeepEqual(decoded, m) {
			t.Fatalf("%v decodes to %v, %v", m, decoded, err)
		}
	})
}

func TestMapTravelsInMsgpack(t *testing.T) {
	type message struct {
		Always   Map `codec:"a"`
		Optional Map `codec:"o,omitempty"`
	}
	for _, m := range []Map{{}, NewMap([]Vpid{2, 2, 0, 1, 0, 1})} {
		if _, got := throughMsgpack(t, message{m, m}); !reflect.DeepEqual(got, message{m, m}) {
			t.Errorf("%v decodes to %v", m, got)
		}
	}
}

func TestMapStoredForm(t *testing.T) {
	got, _ := NewMap([]Vpid{4, 4, 5, 5, 4, 4, 5, 5}).MarshalBinary()
	if want := []byte{1, 2, 1, 4, 2, 2, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDamagedMapsAreRefused(t *testing.T) {
	stored := func(numbers ...uint32) []byte { return appendNumbers([]byte{mapVersion}, numbers...) }
	for cause, data := range map[string][]byte{
		"unknown format version 9": {9},
		"cut short":                stored(1, math.MaxUint32, 0, 1),
		"overflows":                {mapVersion, 0xff, 0xff, 0xff, 0xff, 0x7f},
		"run 0: no ranks":          stored(0, 1, 0, 1, 1, 0),
		"a span has no ranks":      stored(1, 1, 0, 1, 0, 0),
		"run 0: more than":         stored(1, 1, 0, 1<<16, 1<<16, 0),
		"run 1: more than":         stored(MaxRanks, 1, 0, 1, 1, 0, 1, 1, 1, 1, 1, 0),
		"highest vpid":             stored(1, 1, math.MaxUint32, 2, 1, 0),
		"appears twice":            stored(2, 2, 0, 2, 1, 0, 1, 1, 1, 2),
		"local rank 5, not 0":      stored(1, 1, 0, 1, 1, 5),
	} {
		var m Map
		err := m.UnmarshalBinary(data)
		if err == nil {
			err = m.Validate()
		}
		wantError(t, string(data), err, cause)
	}
}

func FuzzUnmarshalMap(f *testing.F) {
	seed, _ := NewMap([]Vpid{0, 1, 3, 0, 1, 3, 0, 0, 7}).MarshalBinary()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Map
		if m.UnmarshalBinary(data) != nil || m.Size() > 4096 {
			return
		}
		if daemons := m.Expand(); m.Validate() == nil {
			checkAgainst(t, m, daemons)
		}
	})
}

func BenchmarkLocate(b *testing.B) {
	for _, tc := range largeLayouts {
		b.Run(tc.name, func(b *testing.B) {
			m := NewMap(layout(million, tc.daemonOf))
			var rank Rank
			b.ReportAllocs()
			for b.Loop() {
				rank = (rank + 618_033) % million
				m.Locate(rank)
			}
		})
	}
}
