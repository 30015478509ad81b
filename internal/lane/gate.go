package lane

import (
	"container/list"
	"time"
)

// gate is a limit that lanes share. Those that it stops wait their turn: round
// robin over accounts, weighted by tier, then over each account's lanes.
type gate struct {
	hasRoom func(now time.Time) bool
	turns   list.List // of *turn
	byOwner map[*account]*list.Element
}

// turn holds one account's lanes at a gate.
type turn struct {
	lanes list.List // of *lane
	used  int
}

// spot is where a lane waits.
type spot struct {
	gate  *gate
	place *list.Element
}

func (l *lane) park(g *gate) {
	if l.spot.gate == g {
		return
	}
	l.unpark()
	element := g.byOwner[l.account]
	if element == nil {
		if g.byOwner == nil {
			g.byOwner = map[*account]*list.Element{}
		}
		element = g.turns.PushBack(&turn{})
		g.byOwner[l.account] = element
	}
	l.spot = spot{g, element.Value.(*turn).lanes.PushBack(l)}
}

func (l *lane) unpark() {
	g := l.spot.gate
	if g == nil {
		return
	}
	element := g.byOwner[l.account]
	t := element.Value.(*turn)
	if t.lanes.Remove(l.spot.place); t.lanes.Len() == 0 {
		g.turns.Remove(element)
		delete(g.byOwner, l.account)
	}
	l.spot = spot{}
}

// drain lets waiting lanes start one request each, in turn, while there is room.
func (g *gate) drain(now time.Time) {
	for g.turns.Len() > 0 && g.hasRoom(now) {
		front := g.turns.Front()
		t := front.Value.(*turn)
		l := t.lanes.Front().Value.(*lane)
		t.lanes.MoveToBack(t.lanes.Front())
		if t.used++; t.used >= l.account.settings.Profile.Tier.Weight() {
			t.used = 0
			g.turns.MoveToBack(front)
		}
		l.startOne(now)
		l.tend(now)
	}
}
