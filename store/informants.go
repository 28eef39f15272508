package store

import (
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/proc"
)

const (
	searchPeers = 3
	peerTenure  = 2 * time.Second
)

// peerChoice is a few daemons to ask, in case the voters known here are out of
// date. In a large cluster each new one costs a handshake, and thousands of
// daemons that all kept choosing would leave no time for the answers.
type peerChoice struct {
	mu      sync.Mutex
	members []proc.MemberID
	expiry  time.Duration // see uptime
}

func (c *peerChoice) drop(member proc.MemberID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = slices.DeleteFunc(c.members, func(m proc.MemberID) bool { return m == member })
}

// informants lists the other voters, then a few peers.
func (s *Store) informants() []proc.MemberID {
	c, voters := &s.peers, s.Header().Voters
	c.mu.Lock()
	defer c.mu.Unlock()
	if uptime() > c.expiry {
		c.members = nil
	}
	if len(c.members) < searchPeers {
		known := s.config.Peers()
		if c.members == nil && len(known) > fanOut {
			c.expiry = uptime() + s.dilated(peerTenure)
		}
		for _, peer := range known {
			if len(c.members) < searchPeers && peer != s.self && !slices.Contains(voters, peer) && !slices.Contains(c.members, peer) {
				c.members = append(c.members, peer)
			}
		}
	}
	return slices.DeleteFunc(slices.Concat(voters, c.members), func(member proc.MemberID) bool { return member == s.self })
}
