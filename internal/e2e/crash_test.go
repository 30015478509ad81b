package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

// openRequests is five receivers that each hold ten requests, the most that a new lane opens, with two more waiting.
type openRequests struct {
	receivers []*receiver
	ids       [][]string
	release   chan struct{}
}

func openFifty(c *client) *openRequests {
	o := &openRequests{release: make(chan struct{})}
	for account := range 5 {
		r := newReceiver(c.t, holdUntil(o.release))
		c.subscribe(fmt.Sprint(account), r, object{"max_concurrency": 10, "timeout": "30s"})
		o.receivers, o.ids = append(o.receivers, r), append(o.ids, c.publishMany(fmt.Sprint(account), "t", 12))
	}
	for _, r := range o.receivers {
		r.await(10)
	}
	return o
}

// allArrive restarts the server, and requires every event with this many requests at each receiver.
func (o *openRequests) allArrive(in *installation, requests int) {
	in.t.Helper()
	in.start().awaitDeliveries("state=succeeded", 60)
	for i, r := range o.receivers {
		if numberedInOrder(in.t, r.got(), o.ids[i]); len(r.got()) != requests {
			in.t.Errorf("%d requests, want %d", len(r.got()), requests)
		}
	}
}

func awaitDraining(p *process) {
	p.t.Helper()
	await(p.t, "the API to close", func() bool {
		_, err := p.try("GET", "/healthz", nil)
		return err != nil
	})
}

func TestSIGTERMDrainsOpenRequests(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		p := in.spawn()
		o := openFifty(p.client)
		p.signal(syscall.SIGTERM)
		awaitDraining(p)
		close(o.release)
		if p.exitCode() != 0 {
			t.Errorf("exit code %d", p.exitCode())
		}
		o.allArrive(in, 12)
	})
}

func TestSIGKILLRepeatsOnlyOpenRequests(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		p := in.spawn()
		o := openFifty(p.client)
		p.signal(os.Kill)
		p.exitCode()
		close(o.release)
		o.allArrive(in, 12+10)
	})
}

func TestASecondSignalCutsTheDrainShort(t *testing.T) {
	in := onSQLite(t)
	p := in.spawn()
	o := openFifty(p.client)
	p.signal(syscall.SIGTERM)
	awaitDraining(p)
	p.signal(syscall.SIGTERM)
	if p.exitCode() != -1 {
		t.Errorf("exit code %d", p.exitCode())
	}
	close(o.release)
	o.allArrive(in, 12+10)
}

func TestWhatWasAcknowledgedSurvivesASignalUnderLoad(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]os.Signal{"SIGTERM": syscall.SIGTERM, "SIGKILL": os.Kill} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, in *installation) {
				r, p := newReceiver(t, nil), in.spawn()
				p.subscribe("a", r, nil)
				acknowledged := make([][]string, 8)
				var publishers sync.WaitGroup
				for i := range acknowledged {
					publishers.Go(func() {
						for {
							var receipt api.Receipt
							reply, err := p.try("POST", "/v1/events", eventJSON("a", "t", "1"))
							if err != nil || reply.status != http.StatusAccepted || json.Unmarshal(reply.body, &receipt) != nil {
								return
							}
							acknowledged[i] = append(acknowledged[i], receipt.ID)
						}
					})
				}
				r.await(100)
				p.signal(signal)
				p.exitCode()
				publishers.Wait()

				n := in.start()
				n.awaitDeliveries("state=pending", 0)
				numberedInOrder(t, r.got(), eventIDs(n.client, "limit=1000"))
				arrived := map[string]int{}
				for _, h := range r.got() {
					arrived[h.id]++
				}
				for _, ids := range acknowledged {
					for _, id := range ids {
						if arrived[id] == 0 || arrived[id] > 1 && signal == syscall.SIGTERM {
							t.Errorf("%s arrived %d times", id, arrived[id])
						}
					}
				}
			})
		})
	}
}

func TestABacklogDrainsWithFewDescriptors(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		// The lanes would open 300 connections at once.
		const accounts, each, descriptors = 30, 20, 128
		var open, tooMany atomic.Int32
		slow := func(http.ResponseWriter, hook) {
			if now := open.Add(1); now > descriptors/2 {
				tooMany.Store(now)
			}
			time.Sleep(100 * time.Millisecond)
			open.Add(-1)
		}
		n := in.start()
		as[api.Sending](n.call("POST", "/v1/sending/pause", nil), http.StatusOK)
		for account := range accounts {
			n.subscribe(fmt.Sprint(account), newReceiver(t, slow), nil)
			n.publishMany(fmt.Sprint(account), "t", each)
		}
		n.stop()
		db := in.db()
		_, err := db.Exec("DELETE FROM installation WHERE name = 'paused'") // so that all is due at the start
		check(t, err)

		cmd := in.serveCommand()
		cmd.Path, err = exec.LookPath("sh")
		check(t, err)
		cmd.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh"}, cmd.Args...)
		p := launch(t, cmd).listening()
		await(t, "the backlog to drain", func() bool {
			return len(get[api.List[object]](p.client, "/v1/deliveries?state=pending&limit=1").Data) == 0
		})

		var attempts, successes, notices int
		check(t, db.QueryRow("SELECT count(*), count(*) FILTER (WHERE status = 200), (SELECT count(*) FROM notices) FROM attempts").Scan(&attempts, &successes, &notices))
		if attempts != accounts*each || successes != attempts || notices != 0 || tooMany.Load() != 0 {
			t.Errorf("%d attempts, %d successes, %d notices; too many open: %d", attempts, successes, notices, tooMany.Load())
		}
	})
}
