package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// arrays turns rows into columns.
func arrays(rows []values) []any {
	columns := make([]any, len(rows[0]))
	for i, sample := range rows[0] {
		switch sample.(type) {
		case string:
			columns[i] = column[string]{rows, i}
		case []byte:
			columns[i] = column[[]byte]{rows, i}
		default:
			columns[i] = column[int64]{rows, i}
		}
	}
	return columns
}

// column is a [pgtype.ArrayGetter] that copies nothing.
type column[T any] struct {
	rows []values
	at   int
}

func (c column[T]) Dimensions() []pgtype.ArrayDimension {
	return []pgtype.ArrayDimension{{Length: int32(len(c.rows)), LowerBound: 1}}
}

func (c column[T]) Index(row int) any { return c.rows[row][c.at] }

func (c column[T]) IndexType() any { return *new(T) }

func registerColumns(_ context.Context, conn *pgx.Conn) error {
	types := conn.TypeMap()
	blobs, _ := types.TypeForName("_bytea")
	types.RegisterType(&pgtype.Type{Name: blobs.Name, OID: blobs.OID, Codec: roomyCodec{blobs.Codec}})
	types.RegisterDefaultPgType(column[int64]{}, "_int8")
	types.RegisterDefaultPgType(column[string]{}, "_text")
	types.RegisterDefaultPgType(column[[]byte]{}, "_bytea")
	return nil
}

// roomyCodec makes room for a column of payloads at once. Grown step by step,
// pgx's buffer would be most of the server's garbage.
type roomyCodec struct{ pgtype.Codec }

func (c roomyCodec) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	plan := c.Codec.PlanEncode(types, oid, format, value)
	if _, isColumn := value.(column[[]byte]); isColumn {
		return roomyPlan{plan}
	}
	return plan
}

type roomyPlan struct{ pgtype.EncodePlan }

func (p roomyPlan) Encode(value any, to []byte) ([]byte, error) {
	const header, perItem = 20, 4
	c, size := value.(column[[]byte]), header
	for _, row := range c.rows {
		size += perItem + len(row[c.at].([]byte))
	}
	return p.EncodePlan.Encode(value, slices.Grow(to, size))
}
