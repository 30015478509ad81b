package manage

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Permission is a kind of call.
type Permission uint8

// The permissions.
const (
	Read    Permission = iota // an account's endpoints and history
	Manage                    // an account's endpoints, resends and replays
	Publish                   // events, to any account
	Admin
)

// Roles returns the roles that have the permission.
func (p Permission) Roles() []webhook.Role { return holders[p] }

var holders = [...][]webhook.Role{
	Read:    {webhook.RoleAdmin, webhook.RoleAccount, webhook.RoleAccountRead},
	Manage:  {webhook.RoleAdmin, webhook.RoleAccount},
	Publish: {webhook.RoleAdmin, webhook.RolePublish},
	Admin:   {webhook.RoleAdmin},
}

// Require refuses a caller whose role lacks the permission.
func (s *Session) Require(p Permission) error {
	if !slices.Contains(holders[p], s.key.Role) {
		return webhook.Refuse(webhook.CodeForbidden, "", "a key with the role %s cannot make this call", s.key.Role)
	}
	return nil
}

func (s *Session) isCustomer() bool { return s.key.ID.Account != 0 }

// scope is the account that a call is about. It is zero for all accounts.
type scope struct {
	key  webhook.AccountKey
	name string
}

// account scopes a call to the account named, which a customer's key implies.
func (s *Session) account(p Permission, name string) (scope, error) {
	switch err := s.Require(p); {
	case err != nil:
		return scope{}, err
	case s.isCustomer() && name != "" && name != s.key.Account:
		return scope{}, webhook.NotFound("account")
	case s.isCustomer():
		return scope{s.key.ID.Account, s.key.Account}, nil
	case name == "":
		return scope{}, nil
	}
	return scope{s.store.AccountKey(name), name}, webhook.CheckAccount(name)
}

// oneAccount is account for calls that need one.
func (s *Session) oneAccount(p Permission, name string) (scope, error) {
	in, err := s.account(p, name)
	if err == nil && in.key == 0 {
		err = webhook.Missing("account")
	}
	return in, err
}

// id reads an id. Another account's is no different from one that names nothing.
func (s *Session) id(p Permission, kind webhook.Kind, text string) (webhook.ID, error) {
	if err := s.Require(p); err != nil {
		return webhook.ID{}, err
	}
	id, ok := kind.Parse(text)
	if !ok || s.isCustomer() && id.Account != s.key.ID.Account {
		return webhook.ID{}, webhook.NotFound(kind.Noun())
	}
	return id, nil
}

// filterID reads an optional id that narrows a call, and narrows in to its account.
func (s *Session) filterID(p Permission, in *scope, kind webhook.Kind, text string) (webhook.Stamp, error) {
	if text == "" {
		return 0, nil
	}
	if _, ok := kind.Parse(text); !ok {
		return 0, webhook.Invalid(kind.Noun(), "is not an id that starts with %q", string(kind))
	}
	id, err := s.id(p, kind, text)
	if err != nil {
		return 0, err
	}
	if id.Account == 0 || in.key != 0 && in.key != id.Account {
		return 0, webhook.NotFound(kind.Noun())
	}
	in.key = id.Account
	return id.Stamp, nil
}
