package cli

import (
	"strings"
	"testing"
)

func TestSimulateNamesTheFlagThatIsWrong(t *testing.T) {
	for _, args := range []string{
		"--outage=0s", "--outage=31d", "--outage=soon", "--kind=404", "--events=0", "--events=10000001",
		"--rate=0", "--rate=NaN", "--rate=1e9", "--rate=1 --events=1", "--retry-schedule=0s", "--retry-schedule=4d,4d",
	} {
		command, err := newParser(t.Context(), &commands{}).Parse(strings.Fields("simulate " + args))
		if err == nil {
			err = command.Run()
		}
		if flag, _, _ := strings.Cut(args, "="); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
