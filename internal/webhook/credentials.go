package webhook

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeaders     = 30
	maxHeaderBytes = 16 << 10
	maxCredential  = 8 << 10
	maxPEM         = 64 << 10
)

// The kinds of authentication.
const (
	AuthBasic  = "basic"
	AuthBearer = "bearer"
	AuthOAuth2 = "oauth2"
)

// Auth is how Doorbell proves itself to a receiver.
type Auth struct {
	Type         string   `json:"type" enum:"basic,bearer,oauth2"`
	Username     string   `json:"username,omitzero"`
	Password     string   `json:"password,omitzero"`
	Token        string   `json:"token,omitzero" doc:"For bearer."`
	TokenURL     string   `json:"token_url,omitzero" doc:"For oauth2: where client credentials are exchanged for a token."`
	ClientID     string   `json:"client_id,omitzero"`
	ClientSecret string   `json:"client_secret,omitzero"`
	Scopes       []string `json:"scopes,omitzero"`
	Audience     string   `json:"audience,omitzero"`
}

// TLS is an endpoint's own trust and identity, in PEM.
type TLS struct {
	CA         string `json:"ca,omitzero" doc:"Certificates to trust besides the server's."`
	ClientCert string `json:"client_cert,omitzero" doc:"For mutual TLS, with any intermediates after it."`
	ClientKey  string `json:"client_key,omitzero"`
}

// Certificates returns the client's certificate, if there is one.
func (t TLS) Certificates() ([]tls.Certificate, error) {
	if t.ClientCert == "" && t.ClientKey == "" {
		return nil, nil
	}
	certificate, err := tls.X509KeyPair([]byte(t.ClientCert), []byte(t.ClientKey))
	return []tls.Certificate{certificate}, err
}

func (t *TLS) validate() error {
	for _, pem := range []*string{&t.CA, &t.ClientCert, &t.ClientKey} {
		// Pasted text often has its lines indented, or its line breaks still escaped.
		lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(*pem, "\ufeff"), `\n`, "\n"), "\n")
		for i := range lines {
			lines[i] = strings.TrimSpace(lines[i])
		}
		*pem = strings.Join(lines, "\n")
	}
	switch {
	case len(t.CA)+len(t.ClientCert)+len(t.ClientKey) > maxPEM:
		return Invalid("tls", "holds more than %d bytes", maxPEM)
	// Certificates are shown to whoever may read the endpoint.
	case strings.Contains(t.CA, "PRIVATE KEY-"):
		return Invalid("tls.ca", "holds a private key; give only certificates")
	case strings.Contains(t.ClientCert, "PRIVATE KEY-"):
		return Invalid("tls.client_cert", "holds a private key, which belongs in tls.client_key")
	case t.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.CA)):
		return Invalid("tls.ca", "holds no certificate in PEM")
	case t.ClientCert == "" && t.ClientKey != "":
		return Missing("tls.client_cert")
	case t.ClientCert != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.ClientCert)):
		return Invalid("tls.client_cert", "holds no certificate in PEM")
	}
	if _, err := t.Certificates(); err != nil {
		return Invalid("tls.client_key", "must be the certificate's private key, in PEM and not encrypted")
	}
	return nil
}

func (a *Auth) validate() error {
	takes := map[string][]string{
		AuthBasic: {"username", "password"}, AuthBearer: {"token"}, AuthOAuth2: {"token_url", "client_id", "client_secret", "scopes", "audience"},
	}[a.Type]
	if takes == nil {
		return Invalid("auth.type", "must be basic, bearer or oauth2")
	}
	a.Token = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(a.Token), "Bearer "))
	a.ClientID, a.ClientSecret = strings.TrimSpace(a.ClientID), strings.TrimSpace(a.ClientSecret)
	given := map[string]string{
		"username": a.Username, "password": a.Password, "token": a.Token, "token_url": strings.TrimSpace(a.TokenURL), "client_id": a.ClientID,
		"client_secret": a.ClientSecret, "scopes": strings.Join(a.Scopes, " "), "audience": a.Audience,
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		optional := name == "password" || name == "scopes" || name == "audience"
		switch taken := slices.Contains(takes, name); {
		case !taken && given[name] != "":
			return Invalid("auth."+name, "is not used by the type %s", a.Type)
		case taken && given[name] == "" && !optional:
			return Missing("auth." + name)
		}
		if err := CheckText("auth."+name, given[name], maxCredential); err != nil {
			return err
		}
	}
	if strings.Contains(a.Username, ":") {
		return Invalid("auth.username", `must not hold ":"`)
	}
	if a.Type != AuthOAuth2 {
		return nil
	}
	target, err := ParseURL("auth.token_url", a.TokenURL)
	if err != nil {
		return err
	}
	if a.TokenURL = target.String(); target.User != nil {
		return Invalid("auth.token_url", "must not hold a user or password")
	}
	return nil
}

// isFramingHeader reports whether HTTP itself needs the header, given in lower case.
func isFramingHeader(name string) bool {
	return strings.HasPrefix(name, "proxy-") || slices.Contains([]string{
		"host", "content-length", "content-encoding", "transfer-encoding", "connection", "keep-alive", "upgrade", "te", "trailer", "expect",
	}, name)
}

// checkHeaders also trims the values.
func checkHeaders(field string, headers map[string]string, reserved func(lowerCase string) bool) error {
	seen, size := map[string]bool{}, 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		lower := strings.ToLower(name)
		headers[name] = strings.Trim(headers[name], " \t")
		switch size += len(name) + len(headers[name]); {
		case !httpguts.ValidHeaderFieldName(name):
			return Invalid(field, "%.60q is not a header name", name)
		case len(headers) > maxHeaders || size > maxHeaderBytes:
			return Invalid(field, "may be at most %d headers and %d bytes", maxHeaders, maxHeaderBytes)
		case reserved(lower):
			return Invalid(field+"."+name, "is set by Doorbell")
		case seen[lower]:
			return Invalid(field+"."+name, "is given twice")
		}
		if err := CheckText(field+"."+name, headers[name], maxHeaderBytes); err != nil {
			return err
		}
		seen[lower] = true
	}
	return nil
}

func (s *Settings) validateCredentials() error {
	if err := s.Signature.validate(); err != nil {
		return err
	}
	var signed []string
	if scheme := s.Signature.Scheme(); scheme != nil {
		for name := range scheme.Headers {
			signed = append(signed, strings.ToLower(name))
		}
	}
	err := checkHeaders("headers", s.Headers, func(name string) bool {
		return isFramingHeader(name) || strings.HasPrefix(name, "webhook-") || slices.Contains(signed, name) || name == "authorization" && s.Auth != nil
	})
	if err == nil && s.Auth != nil {
		if err = s.Auth.validate(); err == nil && slices.Contains(signed, "authorization") {
			err = Invalid("auth", "cannot be used with a signature in the Authorization header")
		}
	}
	return cmp.Or(err, s.TLS.validate())
}

// Masked returns a copy whose credentials, but for the URL's, are hidden.
func (s Settings) Masked() Settings {
	hide := func(values ...*string) {
		for _, value := range values {
			if *value != "" {
				*value = Mask
			}
		}
	}
	s.Headers = maps.Clone(s.Headers)
	for name, value := range s.Headers {
		hide(&value)
		s.Headers[name] = value
	}
	if s.Auth != nil {
		s.Auth = new(*s.Auth)
		if s.Auth.Password == "" {
			hide(&s.Auth.Username) // one that stands alone is a token
		}
		hide(&s.Auth.Password, &s.Auth.Token, &s.Auth.ClientSecret)
	}
	hide(&s.TLS.ClientKey)
	return s
}

// unmask puts back the credentials that came back masked. kept is what may be put back.
func (s *Settings) unmask(kept Settings) (err error) {
	restore := func(field string, value *string, old string) {
		if *value != Mask {
			return
		}
		if *value = old; old == "" {
			err = Invalid(field, "is masked, and none is stored for this host; give its real value")
		}
	}
	for name, value := range s.Headers {
		var old string
		for oldName, oldValue := range kept.Headers {
			if strings.EqualFold(name, oldName) {
				old = oldValue
			}
		}
		restore("headers."+name, &value, old)
		s.Headers[name] = value
	}
	if s.Auth != nil {
		old := *cmp.Or(kept.Auth, &Auth{})
		// A secret must not be pointed at another token server.
		if !SameOrigin(old.TokenURL, s.Auth.TokenURL) {
			old.ClientSecret = ""
		}
		if s.Auth.Password == "" {
			restore("auth.username", &s.Auth.Username, old.Username)
		} else if s.Auth.Username == Mask {
			// Beside a password it would be shown.
			err = Invalid("auth.username", "is masked; give its real value")
		}
		restore("auth.password", &s.Auth.Password, old.Password)
		restore("auth.token", &s.Auth.Token, old.Token)
		restore("auth.client_secret", &s.Auth.ClientSecret, old.ClientSecret)
	}
	restore("tls.client_key", &s.TLS.ClientKey, kept.TLS.ClientKey)
	return err
}

func hasHeader(headers map[string]string, name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(headers)), func(other string) bool { return strings.EqualFold(name, other) })
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b string) bool {
	first, err := ParseURL("", a)
	if err != nil {
		return false
	}
	second, err := ParseURL("", b)
	return err == nil && sameOrigin(first, second)
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && HostPort(a) == HostPort(b) }
