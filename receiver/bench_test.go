package receiver_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/doorbellhq/doorbell/receiver"
)

// eachSize runs a benchmark with about 1 KiB and 1 MiB of data.
func eachSize(b *testing.B, name string, run func(b *testing.B, data []byte)) {
	for _, kib := range []int{1, 1024} {
		data := []byte("[")
		for i := 0; len(data) < kib<<10-50; i++ {
			data = fmt.Appendf(data, `{"sku":"item-%d","cents":%d},`, i, i*7919%10000)
		}
		b.Run(fmt.Sprintf("%s/%dKiB", name, kib), func(b *testing.B) { run(b, append(data, "0]"...)) })
	}
}

func BenchmarkHandler(b *testing.B) {
	eachSize(b, "hmac", func(b *testing.B, data []byte) {
		secret, body := newSecret(), envelope("e", `"data":`+string(data))
		h, err := receiver.NewHandler(ignore, secret.Text())
		check(b, err)
		header := delivery(secret, "e", 0, body).Header
		for b.Loop() {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
			r.Header = header
			if h.ServeHTTP(w, r); w.Code != http.StatusNoContent {
				b.Fatal(w.Body)
			}
		}
	})
}

func BenchmarkInbox(b *testing.B) {
	for _, dialect := range dialects {
		eachSize(b, string(dialect), func(b *testing.B, data []byte) {
			db := newDatabase(b, dialect)
			inbox, m := db.open(receiver.Options{}), receiver.Message{Data: data}
			b.ResetTimer()
			for i := range b.N {
				m.ID = fmt.Sprint(i)
				check(b, inbox.Store(b.Context(), m))
			}
			storing := b.Elapsed()
			defer db.run(inbox, takeEffect)()
			db.await(b.N, "effects")
			b.ReportMetric(float64(storing)/float64(b.N), "store-ns/op")
			b.ReportMetric(float64(b.Elapsed()-storing)/float64(b.N), "work-ns/op")
		})
	}
}
