package manage

import (
	"context"
	"fmt"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// EventType is a type with, for the operator, its events that did not fit.
type EventType struct {
	*webhook.EventType
	// Misfits is nil for customers: its error may quote another account's data.
	Misfits *store.Misfits
}

func (s *Session) withMisfits(ctx context.Context, types ...*webhook.EventType) (shown []EventType, err error) {
	var misfits map[string]store.Misfits
	if !s.isCustomer() {
		misfits, err = s.store.Misfits(ctx)
	}
	for _, t := range types {
		if shown = append(shown, EventType{EventType: t}); misfits != nil {
			shown[len(shown)-1].Misfits = new(misfits[t.Name])
		}
	}
	return shown, err
}

// EventTypes returns the catalog, by name.
func (s *Session) EventTypes(ctx context.Context) ([]EventType, error) {
	if err := s.Require(Read); err != nil {
		return nil, err
	}
	return s.withMisfits(ctx, s.service.Catalog.Types()...)
}

// EventType returns one type.
func (s *Session) EventType(ctx context.Context, name string) (EventType, error) {
	if err := s.Require(Read); err != nil {
		return EventType{}, err
	}
	t := s.service.Catalog.Type(name)
	if t == nil {
		return EventType{}, webhook.NotFound("event type")
	}
	shown, err := s.withMisfits(ctx, t)
	return shown[0], err
}

// PutEventType lays fields over a type, or with replace over the defaults.
func (s *Session) PutEventType(ctx context.Context, name string, fields webhook.Patch, replace bool) (EventType, error) {
	if err := s.Require(Admin); err != nil {
		return EventType{}, err
	}
	if given, err := fields.Take("name"); err != nil || given != "" && given != name {
		return EventType{}, webhook.Invalid("name", "differs from the one in the path")
	}
	delete(fields, "invalid_events")
	err := s.service.Catalog.Put(s.audited(ctx, "event_type.changed", "", &webhook.ID{}, name), func() ([]*webhook.EventType, error) {
		defaults, current := webhook.NewEventType(name), s.service.Catalog.Type(name)
		if err := webhook.CheckType("name", name); err != nil {
			return nil, err
		}
		if current == nil || replace {
			current = &defaults
		}
		next, err := webhook.Apply(fields, *current, defaults)
		if next.Schema.Kind() == 'n' {
			next.Schema = nil
		}
		return []*webhook.EventType{&next}, err
	})
	if err != nil {
		return EventType{}, err
	}
	s.service.spread(ctx, store.NewsDelay)
	return s.EventType(ctx, name)
}

// DeleteEventType takes a type out of the catalog.
func (s *Session) DeleteEventType(ctx context.Context, name string) error {
	if err := s.Require(Admin); err != nil {
		return err
	}
	defer s.service.spread(ctx, store.NewsDelay)
	return s.service.Catalog.Delete(s.audited(ctx, "event_type.deleted", "", &webhook.ID{}, name), name)
}

// ImportCatalog adds or updates the types of an OpenAPI document, all or none.
func (s *Session) ImportCatalog(ctx context.Context, document []byte) (types []*webhook.EventType, err error) {
	if err := s.Require(Admin); err != nil {
		return nil, err
	}
	ctx = s.audited(ctx, "catalog.imported", "", &webhook.ID{}, fmt.Sprint(len(document), " bytes"))
	defer s.service.spread(ctx, store.NewsDelay)
	err = s.service.Catalog.Put(ctx, func() ([]*webhook.EventType, error) {
		types, err = s.service.Catalog.Import(document)
		return types, err
	})
	return types, err
}

// ExportCatalog returns the catalog as an OpenAPI document.
func (s *Session) ExportCatalog() ([]byte, error) {
	if err := s.Require(Read); err != nil {
		return nil, err
	}
	return s.service.Catalog.Export()
}
