package webhook

// AuditEntry says who changed what. It holds the names of fields, never their values.
type AuditEntry struct {
	ID      ID
	Account string
	Actor   string // a key's id, "doorbell" or "command line"
	Role    Role
	Action  string // such as "endpoint.changed"
	Target  string // the id of what changed
	Detail  string
}

// ActorDoorbell is the actor of what the server decides by itself.
const ActorDoorbell = "doorbell"
