package e2e

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
)

// databaseProxy stands between a server and its PostgreSQL, and can fail as a network does.
type databaseProxy struct {
	// silence holds back all traffic while it is locked.
	silence sync.RWMutex
	// doomed is text in the next transaction whose commit goes unanswered.
	doomed atomic.Pointer[string]
	// cutAt is text at which a message is cut off, and silence falls.
	cutAt atomic.Pointer[string]
}

// startBehindProxy is start, with the database behind a proxy.
func (in *installation) startBehindProxy() (*node, *databaseProxy) {
	behind, proxy := in.behindProxy()
	return behind.start(), proxy
}

// behindProxy returns the same installation, reached through a proxy.
func (in *installation) behindProxy() (*installation, *databaseProxy) {
	address, err := url.Parse(in.Database)
	check(in.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(in.t, err)
	p, upstream := &databaseProxy{}, address.Host
	var connections sync.WaitGroup
	connections.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Go(func() { p.serve(near, upstream) })
		}
	})
	in.t.Cleanup(func() {
		listener.Close()
		connections.Wait()
	})
	query := address.Query()
	query.Set("sslmode", "disable") // the proxy reads what passes
	address.Host, address.RawQuery = listener.Addr().String(), query.Encode()
	behind := *in
	behind.Database = address.String()
	return &behind, p
}

func (p *databaseProxy) serve(near net.Conn, upstream string) {
	defer near.Close()
	far, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	var marked atomic.Bool
	var requests sync.WaitGroup
	requests.Go(func() {
		p.relay(far, near, func(chunk []byte) bool {
			if text := p.cutAt.Load(); text != nil && bytes.Contains(chunk, []byte(*text)) && p.cutAt.CompareAndSwap(text, nil) {
				p.silence.Lock()
				_, _ = far.Write(chunk[:bytes.Index(chunk, []byte(*text))])
				p.silence.RLock()
				p.silence.RUnlock() //nolint:staticcheck // it waits for the silence to end
				return false
			}
			if text := p.doomed.Load(); text != nil && bytes.Contains(chunk, []byte(*text)) && p.doomed.CompareAndSwap(text, nil) {
				marked.Store(true)
			}
			return true
		})
	})
	p.relay(near, far, func(chunk []byte) bool { return !marked.Load() || !bytes.Contains(chunk, []byte("COMMIT\x00")) })
	requests.Wait()
}

// relay copies until a side closes or a chunk is not let pass.
func (p *databaseProxy) relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		p.silence.RLock()
		_, err = to.Write(buffer[:n])
		p.silence.RUnlock()
		if err != nil {
			return
		}
	}
}
