package client

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
)

// growingPart answers as a daemon does, for a file that grows at random, and with answers out of order.
type growingPart struct {
	data        []byte
	size, asked atomic.Int64
	lostFrom    int64
}

func (g *growingPart) read(_ context.Context, q api.OutputQuery) (piece api.OutputPiece, _ error) {
	g.asked.Add(1)
	defer time.Sleep(rand.N(time.Second))
	time.Sleep(rand.N(time.Second))
	if q.Offset >= g.lostFrom {
		return piece, fault.Evicted
	}
	all := int64(len(g.data))
	piece.Size = min(g.size.Add(1+rand.N[int64](2*api.MaxOutputPiece)), all)
	piece.Data = g.data[q.Offset:min(q.Offset+api.MaxOutputPiece, piece.Size)]
	piece.End = len(piece.Data) < api.MaxOutputPiece && piece.Size == all
	return piece, nil
}

func TestReadingAheadLeavesNoGapOrRepeat(t *testing.T) {
	data := make([]byte, 12*api.MaxOutputPiece+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, api.MaxOutputPiece, len(data) - 1, len(data)} {
		for _, lostFrom := range []int{len(data) + 1, len(data) / 2} {
			for range 20 {
				synctest.Test(t, func(t *testing.T) {
					defer time.Sleep(time.Minute) // for reads that were dropped
					part := &growingPart{data: data[:size], lostFrom: int64(lostFrom)}
					pieces, left := readAhead{read: part.read, parts: 1}, part.data
					for {
						piece, err := pieces.next(t.Context())
						if errors.Is(err, fault.Evicted) && size-len(left) >= lostFrom {
							return
						}
						if err != nil || !bytes.HasPrefix(left, piece.Data) || piece.End != (len(piece.Data) == len(left) && len(left) < api.MaxOutputPiece) {
							t.Fatalf("at %d of %d bytes came a wrong piece of %d (end: %v): %v", size-len(left), size, len(piece.Data), piece.End, err)
						}
						if left = left[len(piece.Data):]; piece.End {
							return
						}
					}
				})
			}
		}
	}
}

func TestManyPartsAreNotReadAhead(t *testing.T) {
	data := make([]byte, 10*api.MaxOutputPiece)
	for parts, ahead := range map[int]int64{1: piecesAhead - 1, 1000: 0} {
		synctest.Test(t, func(t *testing.T) {
			part := &growingPart{data: data, lostFrom: int64(len(data))}
			part.size.Store(int64(len(data)))
			pieces := readAhead{read: part.read, parts: parts}
			for range 2 {
				if _, err := pieces.next(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(time.Minute)
			if got := part.asked.Load() - 2; got != ahead {
				t.Errorf("one of %d parts has %d pieces waiting, want %d", parts, got, ahead)
			}
		})
	}
}
