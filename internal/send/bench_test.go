package send

import (
	"bytes"
	"context"
	"net"
	"runtime"
	"sync"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// listen returns a listener on loopback and a message of 3 KB for it.
func listen(b *testing.B) (net.Listener, Message) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	m := message(b, "http://"+listener.Addr().String()+"/hooks")
	m.Event.Data = bytes.Repeat([]byte("1"), 3000)
	return listener, m
}

// BenchmarkSend has a fasthttp receiver, so that the allocations are the sender's.
func BenchmarkSend(b *testing.B) {
	listener, m := listen(b)
	server := &fasthttp.Server{Handler: func(*fasthttp.RequestCtx) {}, NoDefaultDate: true}
	go func() { // not server.Serve, whose goroutines outlive it
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = server.ServeConn(conn) }()
		}
	}()
	s := devSender(b, Config{})
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if result := s.Send(b.Context(), m); result.Verdict != webhook.Accepted {
				b.Error(result.Error)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "sends/s")
}

// BenchmarkOpenRequests reports the live heap and stack of a request that awaits its reply.
func BenchmarkOpenRequests(b *testing.B) {
	const open = 2000
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	listener, m := listen(b)
	s := devSender(b, Config{})
	before := inUse()
	for b.Loop() {
		ctx, cancel := context.WithCancel(b.Context())
		var senders sync.WaitGroup
		for range open {
			senders.Go(func() { s.Send(ctx, m) })
			conn, err := listener.Accept()
			if err != nil {
				b.Fatal(err)
			}
			_, _ = conn.Read(make([]byte, 1))
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		b.ReportMetric((inUse()-before)/open/1024, "KiB/request")
		cancel()
		senders.Wait()
	}
}
