package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

func (p *process) awaitOutput(text string, times int) {
	p.t.Helper()
	await(p.t, fmt.Sprintf("%q %d times", text, times), func() bool { return p.hasEnded() || strings.Count(p.output(), text) >= times })
	if strings.Count(p.output(), text) < times {
		p.t.Fatalf("it ended before it wrote %q %d times", text, times)
	}
}

func (p *process) sigkill() {
	p.t.Helper()
	p.signal(os.Kill)
	p.exitCode()
}

func build(t *testing.T, source ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if output, err := exec.Command("go", append([]string{"build", "-buildvcs=false", "-o", program}, source...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return program
}

func TestTheShopShipsEachOrderOnceWhateverIsKilled(t *testing.T) {
	program := build(t, "../../examples/shop")
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		doorbellAt, warehouseAt := fmt.Sprint("127.0.0.1:", pgtest.FreePort(t)), fmt.Sprint("127.0.0.1:", pgtest.FreePort(t))
		serve := func() *process {
			return in.spawn("--listen", doorbellAt, "--outbox", s.server.URL(), "--outbox-mode", s.mode, "--retry-schedule", "1s,1s,1s,2s,2s,5s,5s,10s,10s,30s")
		}
		doorbell, file := serve(), filepath.Join(t.TempDir(), "warehouse.db")
		endpoint := doorbell.createEndpoint(object{"account": "warehouse", "url": "http://" + warehouseAt + "/hooks"})
		env := []string{"SHOP_DATABASE=" + s.server.URL(), "WEBHOOK_SECRET=" + endpoint.Secret}
		if s.mode == "cdc" { // the other mode shows that deliveries are enough
			env = append(env, "FEED_KEY="+doorbell.readKey("warehouse").Key)
		}
		run := func(args ...string) *process {
			cmd := exec.Command(program, args...)
			cmd.Env = env
			return launch(t, cmd)
		}
		ship := func(delay string) *process {
			return run("ship", "-listen", warehouseAt, "-database", file, "-feed", doorbell.url, "-delay", delay).listening()
		}

		// The producer, between its writes and its commit.
		seller := run("sell", "-delay", "1h")
		seller.awaitOutput("selling", 1)
		seller.sigkill()

		// The receiver, likewise; then at whatever it is doing.
		seller, warehouse := run("sell", "-orders", "1000000"), ship("1h")
		warehouse.awaitOutput("packing", 1)
		warehouse.sigkill()
		warehouse = ship("5ms")
		warehouse.awaitOutput("packing", 10)
		warehouse.sigkill()
		warehouse = ship("0")

		seller.awaitOutput("selling", strings.Count(seller.output(), "selling")+10)
		doorbell.sigkill()
		seller.awaitOutput("selling", strings.Count(seller.output(), "selling")+10)
		doorbell = serve()

		// The outbox's database, which takes the producer with it.
		s.server.Crash()
		seller.exitCode()
		s.server.Start()
		await(t, "a new connection", func() bool { return s.Ping() == nil })
		if seller = run("sell", "-orders", "20", "-delay", "0"); seller.exitCode() != 0 {
			t.Fatal("selling failed")
		}

		s.awaitRows(0)
		orders := s.count("SELECT count(*) FROM orders")
		doorbell.awaitDeliveries("state=succeeded", orders)
		db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(30000)")
		check(t, err)
		defer db.Close()
		await(t, "the inbox to be worked off", func() bool {
			return selectText(t, db, "SELECT count(*) FROM doorbell_inbox WHERE state <> 'done'") == "0"
		})
		sold := selectText(t, s.DB, "SELECT string_agg(id || ':' || cents, ',' ORDER BY id) FROM orders")
		if shipped := selectText(t, db, "SELECT group_concat(order_id || ':' || cents ORDER BY order_id) FROM shipments"); shipped != sold {
			t.Errorf("sold %s\nshipped %s", sold, shipped)
		}
		if totals := warehouse.call("GET", "/shipped", nil); totals.status != 200 || !strings.HasSuffix(seller.output(), "\n"+string(totals.body)) {
			t.Errorf("the totals differ: %v", totals)
		}
	})
}

func selectText(t *testing.T, db *sql.DB, query string) (text string) {
	t.Helper()
	check(t, db.QueryRow(query).Scan(&text))
	return text
}
