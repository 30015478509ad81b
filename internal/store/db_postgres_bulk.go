package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// forAll returns a statement that does for all of rows what stmt does for one, and its arguments.
func (e *postgresEngine) forAll(stmt *bulk, rows []values) (string, []any) {
	text, ok := e.rewritten.Load(stmt)
	if !ok {
		text, _ = e.rewritten.LoadOrStore(stmt, rewrite(stmt, rows[0]))
	}
	if id := len(rows[0]) - 1; stmt.byID && id > 0 {
		slices.SortFunc(rows, func(a, b values) int { return cmp.Compare(a[id].(int64), b[id].(int64)) })
	}
	return text.(string), arrays(rows)
}

// rewrite makes a statement about one row take an array for each argument.
func rewrite(stmt *bulk, sample values) string {
	var arrays []string
	for i, value := range sample {
		kind := "bigint"
		switch value.(type) {
		case string:
			kind = "text"
		case []byte:
			kind = "bytea"
		}
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, kind))
	}
	switch text := strings.Join(strings.Fields(stmt.statement), " "); {
	case strings.HasPrefix(text, "INSERT"):
		return insertAll(text, arrays)
	case stmt.byID:
		return findByID(text, arrays, stmt.lock)
	default:
		return findEach(text, arrays, stmt.lock)
	}
}

// insertAll unnests in the select list. In FROM, each array would first be copied to a table.
func insertAll(text string, arrays []string) string {
	head, rest, _ := strings.Cut(text, " VALUES (")
	list, tail, _ := strings.Cut(rest, ")")
	for _, array := range arrays {
		list = strings.Replace(list, "?", "unnest("+array+")", 1)
	}
	return head + " SELECT " + list + tail
}

// findByID is one scan of the primary key. A row finds its other arguments by a
// binary search for its id, which is what width_bucket does in a sorted array.
func findByID(text string, arrays []string, lock string) string {
	head, rest, _ := strings.Cut(text, " WHERE ")
	id, tail, _ := strings.Cut(rest, " = ?")
	ids := arrays[len(arrays)-1]
	for _, array := range arrays[:len(arrays)-1] {
		head = strings.Replace(head, "?", fmt.Sprintf("(%s)[width_bucket(%s, %s)]", array, id, ids), 1)
	}
	if lock != "" {
		tail = " ORDER BY " + id + " " + lock
	}
	return fmt.Sprintf("%s WHERE %s = ANY(%s)%s", head, id, ids, tail)
}

// findEach makes each row one look-up by index, which LATERAL with LIMIT leaves the planner no way around.
func findEach(text string, arrays []string, lock string) string {
	names := numbered(strings.Repeat("?, ", len(arrays)), "c")
	input := fmt.Sprintf("unnest(%s) WITH ORDINALITY k(%sn)", strings.Join(arrays, ", "), names)
	text = numbered(text, "k.c")
	joined := func(table, keyword string) string {
		head, condition, _ := strings.Cut(text, " WHERE ")
		found, same := "ctid AS found", table+".ctid = target.found"
		if column, sliced := stampColumn[table]; sliced { // a ctid is unique only in its partition
			found, same = found+", "+column+" AS stamp", same+" AND "+table+"."+column+" = target.stamp"
		}
		return fmt.Sprintf("%s %s %s, LATERAL (SELECT %s FROM %s WHERE %s LIMIT 1) target WHERE %s", head, keyword, input, found, table, condition, same)
	}
	switch words := strings.Fields(text); words[0] {
	case "UPDATE":
		return joined(words[1], "FROM")
	case "DELETE":
		return joined(words[2], "USING")
	default:
		return "SELECT found.* FROM " + input + ", LATERAL (" + text + " " + lock + ") found"
	}
}
