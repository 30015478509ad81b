package feed

import (
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestTenThousandReadersAndNoMore(t *testing.T) {
	var hub Hub
	var last *Reader
	for i := range 10_000 {
		var err error
		if last, err = hub.Open(webhook.AccountKey(1+i%100), 0); err != nil {
			t.Fatalf("reader %d: %v", i+1, err)
		}
	}
	if _, err := hub.Open(1, 0); !webhook.HasCode(err, webhook.CodeOverloaded) {
		t.Errorf("one too many got %v", err)
	}
	last.Close()
	if _, err := hub.Open(1, 0); err != nil {
		t.Errorf("after one was closed: %v", err)
	}
}
