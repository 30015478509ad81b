package e2e

import (
	"strings"
	"testing"
)

func TestNoPartOfAPasswordShowsForAMalformedURL(t *testing.T) {
	// Each stays on this machine even when it is misread, and port 1 is closed.
	const cut, host = "127.0.0.1:1", "@127.0.0.1:1"
	for flag, scheme := range map[string]string{
		"--database": "postgres", "--outbox": "postgres", "--kafka": "kafka", "--smtp-url": "smtp", "--egress-proxy": "http", "--otlp-endpoint": "http", "--archive": "s3", "--data": "postgres",
	} {
		t.Run(flag, func(t *testing.T) {
			in := onSQLite(t)
			logins := []string{cut + "/SECRET", "u:SECRET@" + cut + "/SECRET", "u:SECRET%zz", "u:SECRET SECRET/"}
			if scheme != "postgres" { // where these two need no escaping
				logins = append(logins, cut+"#SECRET", cut+"?SECRET")
			}
			for _, login := range logins {
				if output := refusesToStart(t, in.serveCommand(flag, scheme+"://"+login+host), "error"); strings.Contains(output, "SECRET") {
					t.Errorf("for %s: %s", login, output)
				}
			}
		})
	}
	t.Run("others", func(t *testing.T) {
		in := onSQLite(t)
		bucket := in.serveCommand("--archive", "s3://bucket")
		bucket.Env = append(bucket.Env, "AWS_ENDPOINT_URL=http://"+cut+"#SECRET"+host, "AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=b", "AWS_REGION=c")
		output := refusesToStart(t, bucket, "AWS_ENDPOINT_URL") +
			refusesToStart(t, in.serveCommand("--outbox", "postgres://u:a", "SECRET"+host), "%20") +
			refusesToStart(t, command(t, "migrate", "--from", "postgres://u:SECRET"+host, "--database", "postgres://u"+host), "--from")
		if strings.Contains(output, "SECRET") {
			t.Error(output)
		}
	})
}
