// Package catalog holds the event types that a platform has described, checks
// events against their schemas, and reads and writes them as OpenAPI.
package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// MaxTypes bounds the catalog, all of which is in memory.
const MaxTypes = 5000

// Catalog is safe for concurrent use.
type Catalog struct {
	store   *store.Store
	writing sync.Mutex
	entries atomic.Pointer[map[string]*entry]
	stale   routine.Signal
}

// Load reads the catalog. Schemas are compiled when they are first used.
func Load(ctx context.Context, st *store.Store) (*Catalog, error) {
	c := &Catalog{store: st, stale: routine.NewSignal()}
	return c, c.reload(ctx)
}

func (c *Catalog) reload(ctx context.Context) error {
	types, err := c.store.EventTypes(ctx)
	if err != nil {
		return err
	}
	entries := make(map[string]*entry, len(types))
	for _, t := range types {
		entries[t.Name] = newEntry(t)
	}
	c.entries.Store(&entries)
	return nil
}

// Hear is the store's listener.
func (c *Catalog) Hear(changes *store.Changes) {
	if changes.CatalogStale || changes.Uncertain {
		c.stale.Raise()
	}
}

// KeepFresh takes in what other nodes change, until ctx ends.
func (c *Catalog) KeepFresh(ctx context.Context) {
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-c.stale:
		case <-again:
		case <-ctx.Done():
			return
		}
		c.writing.Lock()
		if again = nil; c.reload(ctx) != nil {
			again = time.After(time.Second)
		}
		c.writing.Unlock()
	}
}

// Type returns a type, or nil. It must not be changed.
func (c *Catalog) Type(name string) *webhook.EventType {
	if found := (*c.entries.Load())[name]; found != nil {
		return found.EventType
	}
	return nil
}

// Types returns all types, by name.
func (c *Catalog) Types() (types []*webhook.EventType) {
	entries := *c.entries.Load()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		types = append(types, entries[name].EventType)
	}
	return types
}

// Put stores the types that edit returns, all or none. No other change runs meanwhile.
func (c *Catalog) Put(ctx context.Context, edit func() ([]*webhook.EventType, error)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	types, err := edit()
	if err != nil {
		return err
	}
	entries := maps.Clone(*c.entries.Load())
	for _, t := range types {
		entries[t.Name] = newEntry(t)
		// On a copy: a compiled schema is many times its text, and most of a large catalog is never used.
		if err := newEntry(t).verify(); err != nil {
			if refusal, ok := errors.AsType[*webhook.Error](err); ok && len(types) > 1 {
				refusal.Field = t.Name + ": " + refusal.Field
			}
			return err
		}
	}
	if len(entries) > MaxTypes {
		return webhook.Refuse(webhook.CodeLimit, "", "the catalog holds at most %d types", MaxTypes)
	}
	return c.commit(ctx, entries, c.store.PutEventTypes(ctx, types))
}

// Delete removes a type. Its events go on being delivered.
func (c *Catalog) Delete(ctx context.Context, name string) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	entries := maps.Clone(*c.entries.Load())
	if entries[name] == nil {
		return webhook.NotFound("event type")
	}
	delete(entries, name)
	return c.commit(ctx, entries, c.store.DeleteEventType(ctx, name))
}

func (c *Catalog) commit(ctx context.Context, entries map[string]*entry, stored error) error {
	if stored != nil {
		return errors.Join(stored, c.reload(context.WithoutCancel(ctx))) // it may have landed all the same
	}
	c.entries.Store(&entries)
	return nil
}

// Apply gives an event its type's priority, and checks its data. What does not
// fit is an error or a warning, as the type says. Unregistered types pass.
func (c *Catalog) Apply(e *webhook.Subject) (warning string, _ error) {
	t := (*c.entries.Load())[e.Type]
	if t == nil {
		return "", nil
	}
	if e.NoPriority {
		e.Priority, _ = webhook.ParsePriority(t.Priority) // checked on saving
	}
	if t.Validation == webhook.ValidationOff {
		return "", nil
	}
	err := t.check(e)
	if err != nil && t.Validation == webhook.ValidationWarn {
		return err.Error(), nil
	}
	return "", err
}
