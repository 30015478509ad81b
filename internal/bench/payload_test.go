package bench

import (
	"encoding/json"
	"testing"

	"github.com/klauspost/compress/s2"
)

func (p payload) stamped(s stamp) []byte { return append(s.appendTo(nil), p.tail...) }

func TestPayloadsAreValidJSONOfTheSizeAsked(t *testing.T) {
	want := stamp{delivery: 1 << 31, account: 99_999, payload: 255, sent: 1 << 50}
	for _, sizes := range []SizeRange{{100, 100}, {200, 200}, {3000, 3000}, {200, 1 << 20}} {
		smallest, largest := maxPayloadSize, 0
		for _, p := range newPayloads(sizes) {
			data := p.stamped(want)
			if !json.Valid(data) {
				t.Fatalf("invalid: %.500s", data)
			}
			if got, _, _ := findStamp(data); got != want {
				t.Fatalf("the stamp reads %v", got)
			}
			smallest, largest = min(smallest, len(data)), max(largest, len(data))
		}
		if got := (SizeRange{smallest, largest}); got != sizes {
			t.Errorf("sizes span %v, want %v", got, sizes)
		}
	}
}

func TestPayloadsCompressToAboutHalf(t *testing.T) {
	var raw, compressed float64
	for _, p := range newPayloads(SizeRange{3000, 3000}) {
		data := p.stamped(stamp{})
		raw, compressed = raw+float64(len(data)), compressed+float64(len(s2.Encode(nil, data)))
	}
	t.Logf("S2 leaves %.2f", compressed/raw)
	if ratio := compressed / raw; ratio < 0.4 || ratio > 0.6 {
		t.Errorf("S2 leaves %.2f", ratio)
	}
}
