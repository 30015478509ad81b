package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// News is read again soon while it keeps coming, and then less often.
	quickestPoll = 5 * time.Millisecond
	slowestPoll  = 100 * time.Millisecond
	// busyPoll holds while each read finds a crowd, since a read costs as much as dozens of deliveries.
	busyPoll = 15 * time.Millisecond
	// NewsDelay is how long a change takes to reach every node that is well.
	NewsDelay = 2*slowestPoll + 50*time.Millisecond
	// ringGap coalesces notifications, since each takes a lock on the whole server.
	ringGap = 20 * time.Millisecond

	newsPage    = 32
	maxHeard    = 1024 // deliveries in one turn of the writer
	newsChannel = "doorbell"
)

// Follow tells the listener of other nodes' commits, and them of ours, until ctx
// ends. Notifications only make it quicker, and a pooler passes none on.
func (s *Store) Follow(ctx context.Context) {
	rung := routine.NewSignal()
	var beside sync.WaitGroup
	defer beside.Wait()
	if !s.postgres.pooled {
		beside.Go(func() { s.ring(ctx) })
		beside.Go(func() {
			for ctx.Err() == nil {
				s.listen(ctx, rung)
				routine.Pause(ctx, time.Second)
			}
		})
	}
	f := &follower{store: s, read: map[webhook.Stamp]int64{}}
	for wait := slowestPoll; ctx.Err() == nil; {
		heard, full := f.poll(ctx)
		if wait = min(2*wait, slowestPoll); !heard.isEmpty() {
			wait = quickestPoll
		}
		switch {
		case full:
			continue
		case len(heard.Queued) >= worthACommit:
			routine.Pause(ctx, busyPoll)
		default:
			routine.Pause(ctx, quickestPoll)
		}
		select {
		case <-rung:
		case <-time.After(wait - quickestPoll):
		case <-ctx.Done():
		}
	}
}

func (s *Store) ring(ctx context.Context) {
	for {
		select {
		case <-s.writer.newsWritten:
		case <-ctx.Done():
			return
		}
		ringing, cancel := context.WithTimeout(ctx, writeTimeout)
		_, _ = s.postgres.readers.Exec(ringing, "SELECT pg_notify($1, $2)", newsChannel, s.nodeName()) // polling makes up for a failure
		cancel()
		routine.Pause(ctx, ringGap)
	}
}

func (s *Store) nodeName() string { return strconv.FormatInt(int64(s.node), 10) }

// listen returns when its connection fails.
func (s *Store) listen(ctx context.Context, rung routine.Signal) {
	conn, err := pgx.ConnectConfig(ctx, s.postgres.readers.Config().ConnConfig)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, "LISTEN "+newsChannel); err != nil {
		return
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		if notification.Payload != s.nodeName() {
			rung.Raise()
		}
	}
}

type follower struct {
	store    *Store
	read     map[webhook.Stamp]int64 // the last number of each node's news
	wasAlone bool
	lostNode bool // one was removed whose last news may not have been read
}

var selectNews = &bulk{statement: "SELECT node, number, body FROM news WHERE node = ? AND number > ? ORDER BY number LIMIT " + strconv.Itoa(newsPage)}

// poll takes in some news. After an error, which the writer or the lease reports, it is read again.
func (f *follower) poll(ctx context.Context) (heard *news, full bool) {
	s, m := f.store, f.store.membership.Load()
	if alone := m.alone(time.Now()); alone || !f.wasAlone {
		f.wasAlone = alone
	} else if s.write(ctx, func(c *change) error { c.Uncertain = true; return nil }) == nil {
		f.wasAlone = false // a node that has just joined was told nothing until now
	}
	maps.DeleteFunc(f.read, func(node webhook.Stamp, _ int64) bool {
		gone := !slices.Contains(m.others, node)
		f.lostNode = f.lostNode || gone
		return gone
	})
	var args []values
	for _, node := range m.others {
		args = append(args, values{int64(node), f.read[node]})
	}
	heard, read := &news{Missed: f.lostNode}, maps.Clone(f.read)
	err := s.db.reader(ctx).queryEach(selectNews, args, func(r row) error {
		var node webhook.Stamp
		var number int64
		var body []byte
		// Each node's first row is taken, so that a busy one keeps no other waiting.
		if err := r.Scan(&node, &number, &body); err != nil || len(heard.Queued) >= maxHeard && read[node] > f.read[node] {
			full = true
			return err
		}
		var next news
		err := json.Unmarshal(body, &next)
		next.Missed = next.Missed || err != nil || number != read[node]+1
		heard.add(&next)
		read[node], full = number, full || number >= f.read[node]+newsPage
		return nil
	})
	if err == nil && !heard.isEmpty() {
		err = s.write(ctx, func(c *change) error { return c.hear(heard) })
	}
	if err != nil {
		return &news{}, false
	}
	f.read, f.lostNode = read, false
	return heard, full
}
