package source

import (
	"regexp"
	"strings"
	"testing"
)

// This only parses: no client is made, and URLs that would have a file read are left out.
func FuzzKafkaURLKeepsItsPassword(f *testing.F) {
	f.Add("kafka://user:", "@127.0.0.1:9092,127.0.0.1:9093/a,b?group=g&sasl=scram-sha-256")
	f.Add("kafkas://user:", "@127.0.0.1")
	f.Add("user:p/", "@127.0.0.1/topic?sasl=none")
	f.Add("kafka://user:p?", "@127.0.0.1?ca=")
	f.Add("http://user:%", "@")
	const password = "S3CRET"
	namesAFile := regexp.MustCompile(`(?is)kafkas.*\?.*(ca|cert|key|%)`)
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + password + after
		if namesAFile.MatchString(text) {
			return
		}
		options, err := kafkaOptions(text)
		if err == nil && len(options) < 3 {
			t.Errorf("%q lacks brokers, a topic or a group", text)
		}
		if err != nil && strings.HasPrefix(after, "@") && !strings.Contains(before+after, password) && strings.Contains(err.Error(), password) {
			t.Errorf("%q: %v", text, err)
		}
	})
}
