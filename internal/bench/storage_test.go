package bench

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

func TestServerGetsADatabaseThatIsDroppedAfterwards(t *testing.T) {
	var scratch *scratchDatabase
	command := smallBench(t, "--database", pgtest.URL(t))
	_, err := command.runTrial(t.Context(), "doorbell", doorbell, func(ctx context.Context, run *trial) error {
		scratch = run.storage.(*scratchDatabase)
		conn, err := pgx.Connect(ctx, scratch.url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if _, err := conn.Exec(ctx, "CREATE TABLE filler AS SELECT generate_series(1, 10000)"); err != nil {
			return err
		}
		size, err := scratch.size(ctx)
		if size < 40_000 || size > 2<<20 {
			t.Errorf("10,000 integers take %d bytes", size)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := scratch.size(t.Context()); err == nil {
		t.Errorf("%s is still there", scratch.name)
	}
}
