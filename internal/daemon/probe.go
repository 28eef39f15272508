package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/transport"
)

// probe answers the calls of chaos tests.
type probe struct {
	reader
	config *Config
}

func (p probe) register(mux *transport.Mux) {
	api.Digest.Handle(mux, p.digest)
	api.ApplyCuts.Handle(mux, func(context.Context, transport.None) (transport.None, error) {
		p.config.applyCuts()
		return transport.None{}, nil
	})
}

// applyCuts breaks the links that the cluster directory lists, if the network is one that can.
func (c *Config) applyCuts() {
	network, ok := c.Network.(*transport.Severable)
	if !ok {
		return
	}
	addrs := map[string]bool{}
	for _, cut := range c.Dir.Cuts(c.Settings.Launch) {
		if to, err := c.Dir.Contact(cut.To); err == nil && cut.From == c.Name {
			addrs[to.Addr] = true
		}
	}
	network.Cut(addrs)
}

func (p probe) digest(ctx context.Context, hashed bool) (digest api.StateDigest, err error) {
	if err := p.sync(ctx); err != nil {
		return digest, err
	}
	p.store.View(func(state *fsm.State) {
		for segment := range state.Segments() {
			if state.Exposed(segment.ID) != nil {
				digest.Exposed++
			}
		}
	})
	if hashed {
		state, hash := p.store.Fork(), sha256.New()
		err = state.Save(hash)
		digest.Index, digest.Hash = state.Index, hex.EncodeToString(hash.Sum(nil)[:8])
	}
	return digest, err
}
