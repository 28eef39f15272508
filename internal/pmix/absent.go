//go:build nopmix

package pmix

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/transport"
)

// Handle makes mux answer that there can be no server.
func Handle(mux *transport.Mux) {
	Start.Handle(mux, func(context.Context, Options) (transport.None, error) {
		return transport.None{}, errors.New("this muster was built with the tag nopmix")
	})
}
