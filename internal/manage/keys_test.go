package manage

import (
	"testing"
	"time"
)

func TestOneCallerRenewsABusyKeyAndNoneOutlastsItsTrust(t *testing.T) {
	var cache keyCache
	readAt := time.Now()
	cache.put(credential{}, cachedKey{session: &Session{}, readAt: readAt})
	for i, call := range []struct {
		after   time.Duration
		trusted bool
	}{{keyTrust / 2, true}, {keyTrust - 3, false}, {keyTrust - 2, true}, {keyTrust - 1, true}, {keyTrust, false}} {
		if _, trusted := cache.get(credential{}, readAt.Add(call.after)); trusted != call.trusted {
			t.Errorf("call %d, after %s: trusted is %t", i, call.after, trusted)
		}
	}
}
