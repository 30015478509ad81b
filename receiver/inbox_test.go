package receiver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/receiver"
)

var dialects = []receiver.Dialect{receiver.SQLite, receiver.PostgreSQL}

// database has a table of effects, with nothing to stop one from being there twice.
type database struct {
	*sql.DB
	t       testing.TB
	dialect receiver.Dialect
}

func newDatabase(t testing.TB, dialect receiver.Dialect) database {
	driver, source := "sqlite", "file:"+filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)"
	if dialect == receiver.PostgreSQL {
		driver, source = "pgx", pgtest.URL(t)
	}
	db, err := sql.Open(driver, source)
	check(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec("CREATE TABLE effects (id text)")
	check(t, err)
	return database{db, t, dialect}
}

func onBoth(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for _, dialect := range dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, dialect))
		})
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (db database) open(o receiver.Options) *receiver.Inbox {
	inbox, err := receiver.Open(db.t.Context(), db.DB, db.dialect, o)
	check(db.t, err)
	return inbox
}

func (db database) run(inbox *receiver.Inbox, work receiver.Work) (stop func()) {
	ctx, cancel := context.WithCancel(db.t.Context())
	var running sync.WaitGroup
	running.Go(func() { inbox.Run(ctx, work) })
	db.t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func (db database) await(want int, rows string) {
	db.t.Helper()
	for got, deadline := 0, time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if check(db.t, db.QueryRow("SELECT count(*) FROM "+rows).Scan(&got)); got == want {
			return
		}
		if time.Now().After(deadline) {
			db.t.Fatalf("%s: %d rows, want %d", rows, got, want)
		}
	}
}

func takeEffect(ctx context.Context, tx *sql.Tx, m receiver.Message) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", m.ID)
	return err
}

func message(id string) receiver.Message {
	at := time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC)
	return receiver.Message{ID: id, Type: "t", Account: "a", CreatedAt: at, OccurredAt: at, APIVersion: "2", Data: []byte("{\"z\": 1.10,\r\n\"s\":\"<\\u0000é\"}")}
}

func TestInboxesThatShareADatabaseGiveEachMessageOneEffect(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		var calls atomic.Int32
		var senders sync.WaitGroup
		for range 3 {
			senders.Go(func() {
				inbox := db.open(receiver.Options{Retries: make([]time.Duration, 50)})
				db.run(inbox, func(ctx context.Context, tx *sql.Tx, m receiver.Message) error {
					if err := takeEffect(ctx, tx, m); err != nil || calls.Add(1)%5 != 0 {
						return err
					}
					return errors.New("after the write")
				})
				for i := range 40 {
					check(t, inbox.Store(t.Context(), message(fmt.Sprint(i))))
				}
			})
		}
		senders.Wait()
		db.await(40, "doorbell_inbox WHERE state = 'done' AND data IS NULL")
		check(t, db.open(receiver.Options{}).Store(t.Context(), message("0")))
		db.await(0, "doorbell_inbox WHERE state <> 'done'")
		db.await(40, "effects")
		db.await(40, "(SELECT DISTINCT id FROM effects) AS ids")
	})
}

func TestFailingMessagesBecomeDeadLettersAndHoldUpNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, db database) {
		ctx, inbox := t.Context(), db.open(receiver.Options{Workers: 1, Timeout: time.Second, Retries: []time.Duration{time.Millisecond}})
		for _, id := range []string{"error", "hang", "panic", "sound"} {
			check(t, inbox.Store(ctx, message(id)))
		}
		var mended atomic.Bool
		db.run(inbox, func(attempt context.Context, tx *sql.Tx, m receiver.Message) error {
			err := takeEffect(attempt, tx, m)
			switch {
			case mended.Load():
			case m.ID == "error":
				return errors.New("odd \x00\xff bytes")
			case m.ID == "hang":
				<-ctx.Done()
			case m.ID == "panic":
				panic("oops")
			}
			return err
		})
		db.await(3, "doorbell_inbox WHERE state = 'dead' AND attempts = 2")
		db.await(1, "effects")
		dead, err := inbox.DeadLetters(ctx, "")
		check(t, err)
		for i, cause := range []string{"odd", "deadline", "oops"} {
			if !strings.Contains(dead[i].Error, cause) || !reflect.DeepEqual(dead[i].Message, message(dead[i].ID)) {
				t.Errorf("%+v", dead[i])
			}
		}
		if rest, err := inbox.DeadLetters(ctx, "hang"); err != nil || len(rest) != 1 {
			t.Error(rest, err)
		}
		mended.Store(true)
		check(t, errors.Join(inbox.Retry(ctx, "panic"), inbox.Discard(ctx, "hang"), inbox.Store(ctx, message("hang"))))
		if err := inbox.Retry(ctx, "sound"); !errors.Is(err, receiver.ErrNotDead) {
			t.Errorf("retrying what is done: %v", err)
		}
		db.await(3, "doorbell_inbox WHERE state = 'done'")
		db.await(2, "effects")

		db.run(db.open(receiver.Options{Remember: time.Millisecond}), takeEffect)
		db.await(1, "doorbell_inbox")
		db.await(1, "doorbell_inbox WHERE state = 'dead'")
	})
}

func TestWorkUnderWayHoldsUpNeitherItsDuplicateNorAnotherProcess(t *testing.T) {
	t.Parallel()
	db, began := newDatabase(t, receiver.PostgreSQL), make(chan struct{})
	once := receiver.Options{Workers: 1, Timeout: time.Hour, Retries: []time.Duration{}}
	first := db.open(once)
	check(t, first.Store(t.Context(), message("slow")))
	stop := db.run(first, func(ctx context.Context, _ *sql.Tx, _ receiver.Message) error {
		close(began)
		<-ctx.Done()
		return ctx.Err()
	})
	<-began
	second := db.open(once)
	check(t, errors.Join(second.Store(t.Context(), message("slow")), second.Store(t.Context(), message("quick"))))
	db.run(second, takeEffect)
	db.await(1, "effects")
	stop()
	db.await(1, "doorbell_inbox WHERE state = 'dead' AND error LIKE '%process ended%'")
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "db"))
	check(t, err)
	defer db.Close()
	for dialect, want := range map[receiver.Dialect]string{receiver.SQLite: "busy timeout", "mysql": "neither"} {
		if _, err := receiver.Open(t.Context(), db, dialect, receiver.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", dialect, err)
		}
	}
}
