package webhook

import "time"

// JobKind names a change that is too big for one transaction.
type JobKind string

// The kinds of job.
const (
	JobReplay  JobKind = "replay"
	JobCancel  JobKind = "cancel"
	JobDelete  JobKind = "delete_endpoint"
	JobErase   JobKind = "delete_account"
	JobReorder JobKind = "reorder" // applies an endpoint's new ordering or retry schedule to its backlog
)

// Selection picks the deliveries that a job works on. Zero fields pick all.
type Selection struct {
	Account  string    `json:"account,omitzero"`
	Endpoint Stamp     `json:"endpoint,omitzero"`
	Type     string    `json:"type,omitzero"` // exact, or a family such as "order.*"
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	// QueuedBy keeps a cancelling from taking what a later replay has queued. Unix milliseconds.
	QueuedBy int64 `json:"queued_by,omitzero"`
	// QuietAt is when the requests that were open as an account was deleted have left all their traces. Unix milliseconds.
	QuietAt int64 `json:"quiet_at,omitzero"`
	// All replays every event that the endpoint subscribes to, delivered or not.
	All bool `json:"all,omitzero"`
}

// Job is a big change, made in small steps that survive a restart.
type Job struct {
	ID   ID // its account is zero if it spans accounts
	Kind JobKind
	Selection
	// Stage, AtEndpoint and AtEvent are how far it has come.
	Stage               int
	AtEndpoint, AtEvent Stamp
	Total, Done         int64
	ResumeAt            int64 // it rests until then; Unix milliseconds
	FinishedAt          time.Time
}

// Covers reports whether j selects all that other does.
func (j *Job) Covers(other *Job) bool {
	return (j.ID.Account == 0 || j.ID.Account == other.ID.Account) && (j.Endpoint == 0 || j.Endpoint == other.Endpoint) &&
		TypeMatches(j.Type, other.Type) && !j.Since.After(other.Since) && (j.Until.IsZero() || !other.Until.IsZero() && !j.Until.Before(other.Until))
}
