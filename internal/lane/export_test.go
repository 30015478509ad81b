package lane

const ManyLanes = manyLanes

// Counters is all that a scheduler keeps count of. It is zero when there is no work.
type Counters struct {
	Lanes, Accounts, Hosts, Alarms int
	Waiting, WaitingBytes          int
	Open, OpenBytes, Unsettled     int
	Parked                         int
}

func (s *Scheduler) Counters() Counters {
	b := &s.budget
	return Counters{
		Lanes: len(s.lanes), Accounts: len(s.accounts), Hosts: len(s.hosts), Alarms: len(s.alarms),
		Waiting: s.memory.deliveries, WaitingBytes: s.memory.bytes,
		Open:      b.open.requests + b.openSpare.requests + b.openUntried.requests,
		OpenBytes: b.open.bytes + b.openSpare.bytes + b.openUntried.bytes,
		Unsettled: b.unsettled,
		Parked:    b.troubled.turns.Len() + b.responsive.turns.Len() + b.untried.turns.Len(),
	}
}
