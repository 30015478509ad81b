package e2e

import (
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

// The bench fails if anything is lost.
func TestTheBenchsScenariosRunOnTheRealServer(t *testing.T) {
	t.Parallel()
	for scenario, want := range map[string]string{"soak": "store_ratio", "nodes": "deliveries_ratio", "sources": "outbox cdc", "replay": "replayed_seconds", "big-store": "fill_seconds"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			args := []string{"bench", "--json", "--scenario", scenario, "--duration=100ms", "--warmup=20ms", "--accounts=10", "--producers=2", "--size=200B"}
			switch scenario {
			case "soak":
				args = append(args, "--database", pgtest.URL(t), "--long-transaction", "--rate=50", "--retention=400ms", "--duration=1s")
			case "nodes":
				args = append(args, "--database", pgtest.URL(t), "--duration=1s")
			case "sources":
				args = append(args, "--outbox-server", pgtest.NewServer(t, "-c wal_level=logical").URL(), "--scale=0.02")
			default:
				args = append(args, "--scale=0.0001")
			}
			if output, err := command(t, args...).CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
				t.Errorf("%v, or no %s in:\n%s", err, want, output)
			}
		})
	}
}
