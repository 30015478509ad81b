package webhook

import (
	"errors"
	"regexp"
	"strings"
)

// A password with an unescaped delimiter still parses, with a part of it as the host, the port
// or the path. Errors and logs show those, so such a URL is refused before anything uses it.

var (
	errUserinfo = errors.New("has an @ that does not end its user and password; in them, and elsewhere, write @ / ? # and % as %40 %2F %3F %23 and %25")
	// parameterWithAt is a parameter whose value may well hold an address, or a path with an @.
	parameterWithAt = regexp.MustCompile(`[?&](user|password|from|dbname|host|passfile|application_name|options|ssl[a-z]+|group|ca|cert|key)=[^&]*@[^&]*`)
)

// CheckUserinfo refuses a URL whose password net/url would cut short.
func CheckUserinfo(url string) error { return checkUserinfo(url, "/?#") }

// CheckPostgresUserinfo is CheckUserinfo by libpq's rules, where the first @ before a slash ends the password.
func CheckPostgresUserinfo(url string) error {
	_, rest, _ := strings.Cut(url, "://")
	if authority, _, _ := strings.Cut(rest, "/"); parameterWithAt.MatchString(authority) {
		return errUserinfo
	}
	return checkUserinfo(url, "/@")
}

func checkUserinfo(url, delimiters string) error {
	_, rest, _ := strings.Cut(url, "://")
	rest = parameterWithAt.ReplaceAllString(rest, "")
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], delimiters) {
		return errUserinfo
	}
	return nil
}
