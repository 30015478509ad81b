package store

import (
	"fmt"
	"strings"
)

// unnest rewrites a statement about one row to take an array for each argument.
func (e *postgresEngine) unnest(stmt *bulk, sample values) string {
	if cached, ok := e.unnested.Load(stmt); ok {
		return cached.(string)
	}
	var parameters, names []string
	for i, value := range sample {
		kind := "bigint"
		switch value.(type) {
		case string:
			kind = "text"
		case []byte:
			kind = "bytea"
		}
		parameters, names = append(parameters, fmt.Sprintf("$%d::%s[]", i+1, kind)), append(names, fmt.Sprintf("c%d", i+1))
	}
	input := fmt.Sprintf("unnest(%s) WITH ORDINALITY k(%s, n)", strings.Join(parameters, ", "), strings.Join(names, ", "))

	text := numbered(strings.Join(strings.Fields(stmt.statement), " "), "k.c")
	words := strings.Fields(text)
	// LATERAL with LIMIT makes each row one look-up by index.
	joined := func(table, keyword string) string {
		head, condition, _ := strings.Cut(text, " WHERE ")
		found, same := "ctid AS found", table+".ctid = target.found"
		if column, sliced := stampColumn[table]; sliced { // a ctid is unique only in its partition
			found, same = found+", "+column+" AS stamp", same+" AND "+table+"."+column+" = target.stamp"
		}
		return fmt.Sprintf("%s %s %s, LATERAL (SELECT %s FROM %s WHERE %s LIMIT 1) target WHERE %s", head, keyword, input, found, table, condition, same)
	}
	switch words[0] {
	case "INSERT":
		head, rest, _ := strings.Cut(text, " VALUES (")
		list, tail, _ := strings.Cut(rest, ")")
		text = head + " SELECT " + list + " FROM " + input + tail
	case "UPDATE":
		var returned string
		text, returned, _ = strings.Cut(text, " RETURNING ")
		if text = joined(words[1], "FROM"); returned != "" {
			text += " RETURNING " + returned
		}
	case "DELETE":
		text = joined(words[2], "USING")
	default:
		text = "SELECT found.* FROM " + input + ", LATERAL (" + text + " " + stmt.lock + ") found"
	}
	e.unnested.Store(stmt, text)
	return text
}
