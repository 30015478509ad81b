package webhook

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestURLsAsPeoplePasteThem(t *testing.T) {
	for _, c := range []struct{ pasted, shown, reached string }{
		{" HTTPS://Hooks.TEST\r\n", "https://hooks.test", "hooks.test:443"},
		{"http://worker/a%2Fb//c?z=1&a=%2B+x&flag#part", "http://worker/a%2Fb//c?z=1&a=%2B+x&flag", "worker:80"},
		{"https://my_app:8443/../a?", "https://my_app:8443/../a?", "my_app:8443"},
		{"https://bücher.test/a b%2Fü?q=a b", "https://xn--bcher-kva.test/a%20b%2F%C3%BC?q=a%20b", "xn--bcher-kva.test:443"},
		{"https://hooks.test/a[0]%2F{b}", "https://hooks.test/a[0]%2F%7Bb%7D", "hooks.test:443"},
		{"https://hooks.test.:0443?a", "https://hooks.test.:0443?a", "hooks.test:443"},
		{"http://[::1]:8080", "http://[::1]:8080", "[::1]:8080"},
		{"https://ann:p@ss@hooks.test/", "https://ann:********@hooks.test/", "hooks.test:443"},
		{"https://token@hooks.test/", "https://********@hooks.test/", "hooks.test:443"},
		{"https://token:@hooks.test/", "https://********@hooks.test/", "hooks.test:443"},
	} {
		u, err := ParseURL("url", c.pasted)
		if err != nil {
			t.Errorf("%q: %v", c.pasted, err)
		} else if MaskedURL(u) != c.shown || HostPort(u) != c.reached {
			t.Errorf("%q is %s at %s, want %s at %s", c.pasted, MaskedURL(u), HostPort(u), c.shown, c.reached)
		}
	}
}

func TestBadURLsAreRefusedWithoutBeingRepeated(t *testing.T) {
	for _, text := range []string{
		"hooks.test/secret", "//hooks.test/secret", "https:/hooks.test/secret", "https:///secret", "ftp://hooks.test/secret", "<https://hooks.test/secret>",
		"https://hooks.test:0/secret", "https://hooks.test:65536/secret", "https://ann:secret/x@hooks.test", "https://ann:secret#x@hooks.test",
		"https://a b.test/secret", "https://a..test/secret", "https://{host}/secret", "https://::1/secret", "https://[hooks.test]/secret",
		"https://hooks.test/secret%", "https://hooks.test/secret\nx", "https://hooks.test/secret\xff", "https://https://hooks.test/secret",
	} {
		if u, err := ParseURL("url", text); !HasCode(err, CodeInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q is %v (%v)", text, u, err)
		}
	}
}

// An endpoint's URL is stored as text, read with net/url, and shown masked to be sent back.
func TestAnAcceptedURLSurvivesStoringAndEditing(t *testing.T) {
	r, accepted := seeded(), 0
	for range 20_000 {
		text := "https://" + randomText(r, 1, "u:p@", "u@", ":p@", "@", "u%40:p%3A@", "u:@") + randomText(r, 3, "a", "B", "ü", ".", "_", "-", ":", "1", "[::1]") +
			randomText(r, 6, "/", "?", "#", "a", "%2F", "%", " ", "é", "[", "|", "@", ":", "+", "&", "\u00a0", "*", "://")
		ep, settings := &Endpoint{}, DefaultSettings()
		if settings.URL = text; ep.Configure(time.Now(), settings) != nil {
			continue
		}
		accepted++
		stored, err := url.Parse(ep.URL)
		if err != nil || stored.RequestURI() != ep.Target.RequestURI() || HostPort(stored) != HostPort(ep.Target) {
			t.Fatalf("%q is stored as %q and read as %v (%v)", text, ep.URL, stored, err)
		}
		if strings.ContainsFunc(stored.RequestURI(), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q has the target %q", text, stored.RequestURI())
		}
		before := ep.URL
		if err := ep.Configure(time.Now(), ep.WithoutCredentials().Settings); err != nil || ep.URL != before {
			t.Fatalf("%q was %q, and is %q when sent back (%v)", text, before, ep.URL, err)
		}
	}
	if accepted < 2000 {
		t.Errorf("only %d were accepted", accepted)
	}
}

func TestAMaskedPasswordGoesNowhereElse(t *testing.T) {
	for next, want := range map[string]string{
		"https://ann:********@hooks.test:443/new": "https://ann:secret@hooks.test:443/new",
		"https://ann:other@hooks.test/":           "https://ann:other@hooks.test/",
		"https://hooks.test/":                     "https://hooks.test/",
		"https://ann:********@other.test/":        "",
		"https://ann:********@hooks.test:444/":    "",
		"http://ann:********@hooks.test:443/":     "",
		"https://bob:********@hooks.test/":        "",
	} {
		ep, settings := &Endpoint{}, DefaultSettings()
		settings.URL = "https://ann:secret@hooks.test/"
		if err := ep.Configure(time.Now(), settings); err != nil {
			t.Fatal(err)
		}
		settings.URL = next
		if err := ep.Configure(time.Now(), settings); (err != nil) != (want == "") || err == nil && ep.URL != want {
			t.Errorf("%s gives %s (%v), want %q", next, ep.URL, err, want)
		}
	}
}
