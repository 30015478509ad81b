package lane_test

import (
	"testing"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (r *rig) setProfile(account int, tier webhook.Tier, concurrency int) {
	r.ChangeAccount(webhook.AccountKey(account), func(a *webhook.Account) { a.Profile.Tier, a.Profile.Limits.Concurrency = tier, concurrency })
	r.Run(50 * ms)
}

func TestFairnessByTierThenByEndpoint(t *testing.T) {
	for name, receiver := range map[string]simulate.Receiver{"quick": acceptsAfter(400 * ms), "slow": acceptsAfter(2 * second)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, connections(40))
			low, high := r.proven(1, receiver), r.proven(3, receiver)
			normal := []*simulate.Endpoint{r.proven(2, receiver), r.proven(2, receiver), r.proven(2, receiver)}
			for i, tier := range []webhook.Tier{webhook.TierLow, webhook.TierNormal, webhook.TierHigh} {
				r.setProfile(i+1, tier, 1000)
			}
			for _, e := range append(normal, low, high) {
				burst(e, order, 4000)
			}
			r.Run(minute)
			log := r.log.since(20 * second)
			sevenths := func(e *simulate.Endpoint) float64 { return 7 * float64(len(log.to(e))) / float64(len(log)) }
			between(t, "the low tier's sevenths", sevenths(low), 0.9, 1.1)
			between(t, "the high tier's", sevenths(high), 3.8, 4.2)
			for _, e := range normal {
				between(t, "those of one of the normal tier's three endpoints", sevenths(e), 0.6, 0.75)
			}
		})
	}
}

func TestAccountCap(t *testing.T) {
	for name, c := range map[string]struct{ own, want int }{"default": {0, 100}, "own": {7, 7}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, connections(400))
			endpoints := []*simulate.Endpoint{r.proven(1, accepts), r.proven(1, accepts), r.proven(1, accepts)}
			r.setProfile(1, webhook.TierNormal, c.own)
			for _, e := range endpoints {
				burst(e, order, 500)
			}
			r.Run(30 * second)
			equal(t, "most open", r.log.peak(), c.want)
			for _, e := range endpoints {
				r.wantAllDelivered(e)
			}
		})
	}
}

func TestTroubledLanesLeaveRoom(t *testing.T) {
	for name, receiver := range map[string]simulate.Receiver{"hanging": hangs, "slow": acceptsAfter(10 * second)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, connections(1000))
			for account := 1; account <= 150; account++ {
				e := r.proven(account, receiver)
				r.stream(e, order, second, minute)
			}
			healthy, fresh := r.proven(201, accepts), r.untried(202, accepts)
			r.stream(healthy, order, 20*ms, minute)
			r.After(12*second, func() { fresh.Publish(order) })
			r.Run(minute + second)

			troubled := r.log.where(func(s sent) bool { return s.To != healthy && s.To != fresh })
			between(t, "most open in troubled lanes", troubled.peak(), 800, 850)
			between(t, "the healthy endpoint's longest wait", r.log.to(healthy).longestWait(), 0, 250*ms)
			between(t, "the new endpoint's", r.log.to(fresh).longestWait(), 0, 10*ms)
			r.wantAllDelivered(healthy)
			r.wantAllDelivered(fresh)
		})
	}
}

func TestUntriedLanesLeaveRoom(t *testing.T) {
	r := newRig(t, connections(200))
	for account := 1; account <= 300; account++ {
		burst(r.untried(account, hangs), order, 5)
	}
	healthy := r.proven(301, accepts)
	r.stream(healthy, order, 200*ms, minute)
	r.Run(minute)
	between(t, "most open", r.log.peak(), 170, 200)
	between(t, "the healthy endpoint's longest wait", r.log.to(healthy).longestWait(), 0, 10*ms)
	r.wantAllDelivered(healthy)
}

func TestResponsiveLanesDoNotStarveAFailingOne(t *testing.T) {
	r := newRig(t, connections(100))
	for account := 1; account <= 30; account++ {
		burst(r.proven(account, acceptsAfter(800*ms)), order, 400)
	}
	e := r.proven(31, simulate.FailsUntil(10*second, simulate.Reply(503)))
	r.After(5*second, func() { e.Publish(order) })
	r.Run(30 * second)
	between(t, "most open", r.log.peak(), 90, 100)
	r.wantAllDelivered(e)
}

func TestBytesInFlightHaveABudget(t *testing.T) {
	r := newRig(t, func(c *simulate.Config) { c.Bytes = 40 << 20 })
	for account := 1; account <= 20; account++ {
		burst(r.proven(account, accepts), &simulate.Event{Type: "order", Size: 1 << 20}, 50)
	}
	r.Run(10 * second)
	between(t, "most MiB open", r.log.peak(), 32, 40)
	equal(t, "requests", len(r.log), 1000)
}

func TestUnprovenURLsShareTheirHostsConnections(t *testing.T) {
	r := newRig(t)
	for account := 1; account <= 50; account++ {
		burst(r.AddEndpoint(webhook.AccountKey(account), "victim.test", hangs), order, 20)
	}
	proven, otherPort := r.AddEndpoint(51, "victim.test", accepts), r.AddEndpoint(52, "victim.test:8443", accepts)
	proven.Condition.Proven = 1
	r.stream(proven, order, second, minute)
	r.After(5*second, func() { otherPort.Publish(order) })
	r.Run(2 * minute)
	others := func(s sent) bool { return s.To == proven || s.To == otherPort }
	equal(t, "most open", r.log.where(func(s sent) bool { return !others(s) }).peak(), 16)
	between(t, "the others' longest wait", r.log.where(others).longestWait(), 0, 10*ms)
	r.wantAllDelivered(otherPort)
}

func TestEachSuccessAtAHostAddsAConnection(t *testing.T) {
	r := newRig(t)
	for account := 1; account <= 60; account++ {
		receiver := hangs
		if account <= 4 {
			receiver = accepts
		}
		r.AddEndpoint(webhook.AccountKey(account), "shared.test", receiver).Publish(order)
	}
	r.Run(10 * second)
	equal(t, "most open", r.log.peak(), 20)
}

func TestUnprovenURLsShareTenFailuresASecondFairly(t *testing.T) {
	r := newRig(t)
	for i := range 200 {
		burst(r.AddEndpoint(webhook.AccountKey(1+i/150), "victim.test", answers(404)), order, 20)
	}
	newcomer := r.AddEndpoint(3, "victim.test", accepts)
	r.After(10*second, func() { newcomer.Publish(order) })
	r.Run(minute)
	steady := r.log.since(5 * second)
	between(t, "requests in 55 s", len(steady), 540, 560)
	between(t, "most in a second", r.log.busiest(second), 10, 10+10+16) // with what was saved up, and was open
	between(t, "those of the account with three quarters of the URLs", len(steady.where(func(s sent) bool { return s.To.ID.Account == 1 })), 200, 350)
	between(t, "the newcomer's wait", r.log.to(newcomer).longestWait(), 0, 2*second)
	r.wantAllDelivered(newcomer)
}
