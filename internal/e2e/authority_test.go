package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// identity is a certificate for 127.0.0.1, which can also sign others.
type identity struct {
	tls.Certificate
	certPEM, keyPEM string
}

// newIdentity signs itself if issuer is nil.
func newIdentity(t *testing.T, name string, issuer *identity) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	id := &identity{
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	id.Certificate, err = tls.X509KeyPair([]byte(id.certPEM), []byte(id.keyPEM))
	check(t, err)
	return id
}

func (id *identity) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(id.Leaf)
	return pool
}

// serverConfig is for a server whose certificate id has signed, and which asks clients for the same.
func (id *identity) serverConfig(t *testing.T, clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{newIdentity(t, "server", id).Certificate}, ClientCAs: id.pool(), ClientAuth: clients}
}
