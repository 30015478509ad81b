package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// target sets a trial up with what it measures.
type target func(ctx context.Context, t *trial) error

// doorbell is the server at --url, or else a new one on empty storage.
func doorbell(ctx context.Context, t *trial) error {
	if t.URL != "" {
		t.api = newClient(t.URL, t.Key)
		if !t.api.ready() {
			return fmt.Errorf("no server is ready at %s", t.URL)
		}
		t.afterwards(func() error { return t.deleteEndpoints(context.WithoutCancel(ctx)) })
		return nil
	}
	dir, err := t.prepareDir()
	if err != nil {
		return err
	}
	data, key := filepath.Join(dir, "data"), rand.Text()+rand.Text()
	if t.Keep != "" {
		data = t.Keep
		if key, err = keptDir(data).open(key); err != nil {
			return err
		}
	}
	t.storage = dataDir(data)
	if t.Database != "" {
		database, err := newScratchDatabase(t.Database, "doorbell_bench_"+t.id)
		if err != nil {
			return err
		}
		if err := database.create(ctx); err != nil {
			return err
		}
		t.afterwards(func() error { return database.drop(ctx) })
		t.storage = database
	}
	flags := append([]string{"--dev", "--data", data, "--api-key", key}, t.storage.serveFlags()...)
	return t.startChild(ctx, dir, key, "serve", append(flags, t.ServeFlag...))
}

// baseline is the relay, with room to keep slow receivers busy.
func baseline(ctx context.Context, t *trial) error {
	dir, err := t.prepareDir()
	if err != nil {
		return err
	}
	const forInstantReceivers, perSecondOfLatency, withinDescriptorLimit = 128, 50_000, 8192
	inFlight := min(forInstantReceivers+int(t.Latency.Seconds()*perSecondOfLatency), withinDescriptorLimit)
	return t.startChild(ctx, dir, "unchecked", "bench-relay", []string{"--in-flight", strconv.Itoa(inFlight)})
}

// prepareDir makes the directory for a child's data, log and CA file.
func (t *trial) prepareDir() (string, error) {
	dir, err := os.MkdirTemp("", "doorbell-bench-")
	if err != nil {
		return "", err
	}
	t.afterwards(func() error { return os.RemoveAll(dir) })
	if t.TLS != "off" {
		t.security, err = newReceiverTLS(dir, t.TLS == "http2")
	}
	return dir, err
}

func (t *trial) startChild(ctx context.Context, dir, key, command string, flags []string) error {
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	args := []string{command, "--listen", address}
	if t.security != nil {
		args = append(args, "--ca-file", t.security.caFile)
	}
	t.api = newClient("http://"+address, key)
	t.child = &process{args: append(args, flags...), logPath: filepath.Join(dir, "log"), api: t.api, onCrash: t.abort}
	t.afterwards(t.stopChild)
	t.readyIn, err = t.child.start(ctx)
	return err
}

// stopChild cuts off hanging receivers first, or the drain would wait for them.
func (t *trial) stopChild() error {
	for _, f := range t.fleets {
		if f.hanging.Load() {
			f.close()
		}
	}
	if t.peer != nil {
		return errors.Join(t.child.stop(), t.peer.stop())
	}
	return t.child.stop()
}

// freeAddress looks below the ports that the system hands out, since
// another program could be given one of those before the child listens.
func freeAddress(ctx context.Context) (_ string, err error) {
	for range 100 {
		var listener net.Listener
		address := fmt.Sprint("127.0.0.1:", 10_000+mathrand.IntN(10_000))
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}
