package filter

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// CEL charges one step for most calls on untyped data however large it is, and
// only once a call has returned. So a filter's calls are charged here by size,
// and what it compares is paid for beforehand.
const (
	weigh         = "@weigh" // returns its argument; a filter cannot name it
	valuesPerStep = 4
	bytesPerValue = 25
)

var weighFunction = cel.Function(weigh, cel.Overload(weigh, []*cel.Type{cel.TypeParamType("T")}, cel.TypeParamType("T"),
	cel.UnaryBinding(func(value ref.Val) ref.Val { return value })))

// weighComparisons wraps the right side of each comparison that may be long.
func weighComparisons(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.CallKind {
			return
		}
		name, args := e.AsCall().FunctionName(), e.AsCall().Args()
		isEquality := name == operators.Equals || name == operators.NotEquals
		if isEquality && !slices.ContainsFunc(args, isConstant) || name == operators.In && !isConstant(args[1]) {
			id++
			e.SetKindCase(factory.NewCall(e.ID(), name, args[0], factory.NewCall(id, weigh, args[1])))
		}
	}))
}

func isConstant(e ast.Expr) bool {
	return e.Kind() == ast.LiteralKind ||
		e.Kind() == ast.ListKind && !slices.ContainsFunc(e.AsList().Elements(), func(element ast.Expr) bool { return !isConstant(element) })
}

type runningCost struct{}

// CallCost returns nil where CEL's own charge holds.
func (runningCost) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	values := 0
	switch function {
	case overloads.Contains, overloads.Matches:
		return nil
	case operators.Equals, operators.NotEquals, operators.In: // weighed already
	case overloads.StartsWith, overloads.EndsWith:
		values = textValues(args[1])
	case weigh:
		values = count(args[0], maxCost*valuesPerStep)
	default:
		for _, arg := range args {
			values += textValues(arg)
		}
		if function == operators.Add {
			if list, ok := args[1].(traits.Lister); ok {
				values += count(list, maxCost*valuesPerStep)
			}
		}
	}
	return new(uint64(1 + values/valuesPerStep))
}

func textValues(value ref.Val) int {
	switch text := value.(type) {
	case types.String:
		return len(text) / bytesPerValue
	case types.Bytes:
		return len(text) / bytesPerValue
	}
	return 0
}

// count returns how many values one holds, and stops soon after limit.
func count(value ref.Val, limit int) int {
	if optional, ok := value.(*types.Optional); ok && optional.HasValue() {
		return count(optional.GetValue(), limit)
	}
	total := 1 + textValues(value)
	container, ok := value.(traits.Iterable)
	if !ok {
		return total
	}
	for items := container.Iterator(); total <= limit && items.HasNext() == types.True; {
		item := items.Next()
		if object, isObject := value.(traits.Mapper); isObject {
			total, item = total+textValues(item), object.Get(item)
		}
		total += count(item, limit-total)
	}
	return total
}
