package transport

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// Secret is the one credential of a cluster. Every key, and the cluster's
// identity, is derived from it. No print or log verb shows it; Reveal is the
// only way out.
type Secret struct {
	// Given a wrong verb, fmt follows a pointer to an array, but never one to a string.
	key *string
}

const secretSize = 32

// NewSecret returns a random secret.
func NewSecret() Secret {
	key := make([]byte, secretSize)
	_, _ = rand.Read(key) // documented never to fail
	return Secret{new(string(key))}
}

// ParseSecret reads what Reveal returned.
func ParseSecret(text string) (Secret, error) {
	key, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != secretSize {
		return Secret{}, errors.New("a secret is 64 hexadecimal digits")
	}
	return Secret{new(string(key))}, nil
}

// Reveal returns the secret as text, for the file that holds it.
func (s Secret) Reveal() string { return hex.EncodeToString([]byte(*s.key)) }

func (s Secret) String() string { return "secret of cluster " + s.Cluster() }

// Cluster returns the cluster's public identity.
func (s Secret) Cluster() string { return hex.EncodeToString(s.derive("cluster id")[:8]) }

// GossipKey returns the AES key for gossip packets.
func (s Secret) GossipKey() []byte { return s.derive("gossip") }

// PMIxToken returns a word that other users cannot guess, for the names of jobs.
func (s Secret) PMIxToken() string { return hex.EncodeToString(s.derive("pmix")[:12]) }

func (s Secret) derive(purpose string) []byte {
	key, err := hkdf.Key(sha256.New, []byte(*s.key), nil, "muster "+purpose, 32)
	if err != nil {
		panic(err) // only for lengths that HKDF cannot produce
	}
	return key
}

var errWrongSecret = errors.New("the peer does not hold this cluster's secret")

// tlsConfig serves both ends. Each presents the key derived from the secret
// and accepts only that key, so no clock, host name or authority is involved.
func (s Secret) tlsConfig() (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(s.derive("tls"))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("make certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		CurvePreferences:            []tls.CurveID{tls.X25519},
		NextProtos:                  []string{ownProtocol},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection pins the key instead
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongSecret
			}
			return nil
		},
	}, nil
}
