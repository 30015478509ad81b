package webhook

import "time"

// Role says what a key may do.
type Role string

// The roles. The last two belong to one account.
const (
	RoleAdmin       Role = "admin"
	RolePublish     Role = "publish"
	RoleAccount     Role = "account"
	RoleAccountRead Role = "account_read"
)

// Key is an API key, less its secret text.
type Key struct {
	ID          ID // its account is zero unless the role belongs to one
	Account     string
	Role        Role
	Description string
	Hint        string // the last characters of its text
	RevokedAt   time.Time
	// CustomerMade lets its account revoke it. Only a list of one account's keys says.
	CustomerMade bool
	// SignIn marks a cookie of the portal or the console, which ends with its Parent key, if it has one.
	SignIn bool
	Parent Stamp
}
