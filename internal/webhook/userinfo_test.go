package webhook

import "testing"

func TestOnlyAPasswordThatWouldBeMisreadIsRefused(t *testing.T) {
	for url, fits := range map[string][2]bool{ // for net/url, and for libpq
		"x://host": {true, true}, "x://u:a%40%2Fb@host/db": {true, true}, "x://u:p@host/db?user=me@there&from=a@b": {true, true},
		"x://u:p@host/topic?group=a@b&ca=/etc/openssl@3/ca.pem&cert=/a@b/c&key=/a@b/k": {true, true},
		"x://u:p@db-1:5432,db-2/db": {true, true}, "x://me%40server:p@host/db": {true, true}, "x:///db?host=/run/pg&user=me@there": {true, true},
		"x://u:a@b@host": {true, false}, "x://host?password=a@b": {true, false},
		"x://u:1?b@host": {false, true}, "x://u:1#b@host": {false, true},
		"x://u:1/b@host": {false, false}, "x://u:a@b/c@host": {false, false}, "x://u:a@b?c=d@host": {false, false},
	} {
		if got := [2]bool{CheckUserinfo(url) == nil, CheckPostgresUserinfo(url) == nil}; got != fits {
			t.Errorf("%s: %v, want %v", url, got, fits)
		}
	}
}
