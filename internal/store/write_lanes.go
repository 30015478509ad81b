package store

import (
	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// laneRow is an endpoint's row in lanes.
type laneRow struct {
	sequence  int64 // the last that was drawn
	stored    int64 // what the row has, which is more while numbers are reserved
	condition webhook.Condition
}

const laneColumns = "endpoint, sequence, proven, trouble"

var (
	selectLane     = &bulk{statement: "SELECT " + laneColumns + " FROM lanes WHERE endpoint = ?", byID: true}
	reserveNumbers = &bulk{statement: "UPDATE lanes SET sequence = sequence + ? WHERE endpoint = ? RETURNING " + laneColumns, byID: true}
	updateSequence = &bulk{statement: "UPDATE lanes SET sequence = ? WHERE endpoint = ?", byID: true}
)

// readLanes reads the rows of the endpoints that will get deliveries.
func (c *change) readLanes(endpoints ...webhook.Stamp) {
	var args []values
	for _, endpoint := range endpoints {
		if c.lanes[endpoint] == nil {
			c.lanes[endpoint] = &laneRow{}
			args = append(args, values{int64(endpoint)})
		}
	}
	c.tx.lookup(selectLane, args, c.scanLane(nil))
}

// reserveLanes is readLanes for endpoints that will likely draw a number for each time that
// they are named. On PostgreSQL, counting those as the row is read spares a second visit.
func (c *change) reserveLanes(endpoints []webhook.Stamp) {
	if c.store.postgres == nil {
		c.readLanes(endpoints...)
		return
	}
	reserved := make(map[webhook.Stamp]int64, len(endpoints))
	for _, endpoint := range endpoints {
		if c.lanes[endpoint] == nil {
			reserved[endpoint]++
		}
	}
	args := make([]values, 0, len(reserved))
	for endpoint, count := range reserved {
		c.lanes[endpoint], args = &laneRow{}, append(args, values{count, int64(endpoint)})
	}
	c.tx.lookup(reserveNumbers, args, c.scanLane(reserved))
}

func (c *change) scanLane(reserved map[webhook.Stamp]int64) func(row) error {
	return func(r row) error {
		var endpoint, stored, proven int64
		var trouble string
		if err := r.Scan(&endpoint, &stored, &proven, &trouble); err != nil {
			return err
		}
		condition, err := parseCondition(proven, trouble)
		*c.lanes[webhook.Stamp(endpoint)] = laneRow{stored - reserved[webhook.Stamp(endpoint)], stored, condition}
		return err
	}
}

func parseCondition(proven int64, trouble string) (webhook.Condition, error) {
	if trouble == "" {
		return webhook.Condition{Proven: proven}, nil
	}
	condition := webhook.Condition{Proven: proven}
	err := json.Unmarshal([]byte(trouble), &condition.Trouble)
	return condition, err
}

// draw returns an endpoint's next sequence number.
func (c *change) draw(endpoint webhook.Stamp) int64 {
	lane := c.lanes[endpoint]
	lane.sequence++
	return lane.sequence
}

// writeSequences also gives back the numbers that were reserved and not drawn.
func (c *change) writeSequences() {
	var args []values
	for endpoint, lane := range c.lanes {
		if lane.sequence != lane.stored {
			args = append(args, values{lane.sequence, int64(endpoint)})
		}
	}
	c.tx.apply(updateSequence, args, nil)
}
