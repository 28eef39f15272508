package transport

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"math/big"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// HTTPS shares a daemon's port. A client that does not offer Muster's own
// protocol gets an ordinary certificate, proves nothing, and reaches only the
// Web channel. The authority uses P-256, which every HTTP client accepts.

const ownProtocol = "muster"

// ReadToken returns the bearer token for the read-only HTTP interface.
func (s Secret) ReadToken() string { return hex.EncodeToString(s.derive("read token")) }

// Authority returns, in PEM, the certificate under which the daemons serve HTTPS.
func (s Secret) Authority() ([]byte, error) {
	template, key, err := s.authority()
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// lasting returns a template that no clock error or long campaign can outrun.
func lasting(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
	}
}

func (s Secret) authority() (*x509.Certificate, *ecdsa.PrivateKey, error) {
	scalar := s.derive("web authority")
	scalar[0] &= 0x7f // below the curve's order
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	template := lasting("Muster cluster " + s.Cluster())
	template.SerialNumber, template.IsCA, template.KeyUsage, template.SubjectKeyId = big.NewInt(1), true, x509.KeyUsageCertSign, s.derive("web key id")[:20]
	return template, key, err
}

func (s Secret) webConfig(hosts []string) (*tls.Config, error) {
	parent, parentKey, err := s.authority()
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := lasting("Muster daemon")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if !strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"http/1.1"},
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}, err
}

// Web returns the connections of HTTPS clients, past their handshake. hosts
// are the names and addresses that they may use. Call it before Serve.
func (e *Endpoint) Web(hosts []string) *Inbox {
	e.webTLS = sync.OnceValues(func() (*tls.Config, error) { return e.config.Secret.webConfig(hosts) })
	return e.Inbox(web)
}

// secure takes a connection to the port through TLS, and on to whatever serves it.
func (e *Endpoint) secure(raw net.Conn) error {
	proven := false
	conn := underTLS(tls.Server, raw, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if proven = e.webTLS == nil || slices.Contains(hello.SupportedProtos, ownProtocol); proven {
			return e.tls()
		}
		return e.webTLS()
	}})
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	if err := conn.Handshake(); err != nil {
		return err
	}
	if proven {
		return e.admit(conn)
	}
	serve := e.handler(web)
	if serve == nil {
		return net.ErrClosed
	}
	serve(conn)
	return nil
}
