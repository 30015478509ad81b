package source

import (
	"encoding/base64"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxRow is more than any valid event takes. Polling leaves a larger row's data unread.
const maxRow = publish.MaxBody

// row is one of the outbox's.
type row struct {
	id                                          int64
	token                                       [16]byte
	size                                        int64 // zero where that is not known
	data, versions                              []byte
	account, eventType, key, priority           zeronull.Text
	orderingKey, apiVersion, reference, failure zeronull.Text
	traceparent                                 zeronull.Text
	channels                                    pgtype.Array[zeronull.Text]
	occurredAt, createdAt                       pgtype.Timestamptz
}

// field returns where a column is scanned to, or nil for one that the producer has added.
func (r *row) field(column string) any {
	switch column {
	case "id":
		return &r.id
	case "token":
		return &r.token
	case "size":
		return &r.size
	case "data":
		return &r.data
	case "versions":
		return &r.versions
	case "account":
		return &r.account
	case "type":
		return &r.eventType
	case "idempotency_key":
		return &r.key
	case "priority":
		return &r.priority
	case "ordering_key":
		return &r.orderingKey
	case "api_version":
		return &r.apiVersion
	case "reference":
		return &r.reference
	case "traceparent":
		return &r.traceparent
	case "channels":
		return &r.channels
	case "occurred_at":
		return &r.occurredAt
	case "created_at":
		return &r.createdAt
	case "error":
		return &r.failure
	}
	return nil
}

func (r *row) request() *publish.Request {
	e := webhook.Event{
		Account: string(r.account), Type: string(r.eventType), Data: r.data, Versions: r.versions, OccurredAt: r.occurredAt.Time,
		OrderingKey: string(r.orderingKey), APIVersion: string(r.apiVersion), Reference: string(r.reference),
	}
	for _, channel := range r.channels.Elements {
		e.Channels = append(e.Channels, string(channel))
	}
	request := publish.FromFields(e, string(r.priority), string(r.key))
	// The id makes keys rise, which indexes like. The token tells apart tables that reuse ids.
	request.SourceKey = fmt.Sprintf("o:%012x:%s", r.id, base64.RawURLEncoding.EncodeToString(r.token[:9]))
	switch request.Traceparent = string(r.traceparent); {
	case r.size > maxRow:
		request.Err = webhook.Refuse(webhook.CodeTooLarge, "data", "is at most %d bytes (1 MiB), and versions 4 MiB; the row has %d", webhook.MaxData, r.size)
	case r.occurredAt.InfinityModifier != pgtype.Finite:
		request.Err = webhook.Invalid("occurred_at", "must not be infinite")
	}
	return request
}
