package client

import (
	"context"

	"github.com/muster-hpc/muster/internal/api"
)

const (
	// piecesAhead keeps the rank's node, the daemon between and this client all busy at once.
	piecesAhead = 8
	// sharedPieces is shared out among a job's parts. Many parts keep all busy with
	// one piece each, and more would only take memory here and in the daemon.
	sharedPieces = 16
)

// readAhead reads a part's output in order. It asks ahead only for pieces that
// are known to be there, so each begins where the one before will end.
type readAhead struct {
	read  func(context.Context, api.OutputQuery) (api.OutputPiece, error)
	parts int             // how many are being read, with this one
	query api.OutputQuery // for the first piece that has not been returned
	size  int64
	asked []chan fetched
}

type fetched struct {
	piece api.OutputPiece
	err   error
}

func (r *readAhead) next(ctx context.Context) (api.OutputPiece, error) {
	for len(r.asked) < min(max(sharedPieces/r.parts, 1), piecesAhead) {
		query, answer := r.query, make(chan fetched, 1)
		if query.Offset += int64(len(r.asked)) * api.MaxOutputPiece; len(r.asked) > 0 && query.Offset >= r.size {
			break
		}
		r.asked = append(r.asked, answer)
		go func() {
			piece, err := r.read(ctx, query)
			answer <- fetched{piece, err}
		}()
	}
	first := <-r.asked[0]
	if r.asked = r.asked[1:]; len(first.piece.Data) < api.MaxOutputPiece {
		r.asked = nil // if there are any, the file has been lost or pruned
	}
	r.query.Offset, r.size = r.query.Offset+int64(len(first.piece.Data)), first.piece.Size
	return first.piece, first.err
}
