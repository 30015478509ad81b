package rawjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
)

// The standard decoder is the judge. On other text, nothing may panic.
func FuzzAgreesWithTheDecoder(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[[],[[1]], {"a": "]"}]`, `"\\"`, `["\"[", "\\\"", "\\\\"]`, `{"data":{"data":[]}}`, `"\"data\":["`, `1`, `null`, `""`, `"\`, `[{`, `]`, `"data":`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Trim(data, " \t\r\n")
		size, depth := Measure(data)
		if Lift(data, 0); !json.Valid(data) {
			return
		}
		wantSize, wantDepth, open := 0, 0, 0
		if bytes.ContainsAny(data[:1], `{["`) {
			wantSize = len(data)
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			open += map[json.Token]int{json.Delim('{'): 1, json.Delim('['): 1, json.Delim('}'): -1, json.Delim(']'): -1}[token]
			wantDepth = max(wantDepth, open)
		}
		if size != wantSize || depth != wantDepth {
			t.Errorf("got size %d and depth %d, want %d and %d", size, depth, wantSize, wantDepth)
		}

		var page struct {
			Data []struct{ Data json.RawMessage }
		}
		want := []string{string(data), "7", "{}", string(data)}
		rest, lifted := Lift(fmt.Appendf(nil, `{"data":[{"versions":{"data":[]},"data":%s},{"type":"data","data":7},{"data":{}},{"data":%[1]s}]}`, data), InPage)
		if err := json.Unmarshal(rest, &page); err != nil || len(page.Data) != len(want) {
			t.Fatalf("%s is left: %v", rest, err)
		}
		for i, event := range page.Data {
			if got := lifted.Restore(event.Data); string(got) != want[i] {
				t.Errorf("event %d has %s, want %s", i, got, want[i])
			}
		}
	})
}
