// Package filter compiles and runs the CEL expressions that choose an endpoint's events.
package filter

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

const (
	// MaxLength is the longest filter, in bytes.
	MaxLength = 2000
	// maxCost bounds a filter as estimated on saving, and again as it runs.
	maxCost = 20_000
	// assumedSize is what the estimate takes for the length of any list, map or string of an event.
	assumedSize = 100
	maxRegexp   = 200 // instructions

	// typeVariable stands in for "type", which CEL has taken for itself.
	typeVariable = "event_type"
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(typeVariable, cel.StringType),
		cel.Variable("data", cel.DynType),
		cel.Variable("channels", cel.ListType(cel.StringType)),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		weighFunction,
		cel.ParserRecursionLimit(32),
	)
})

// Filter is safe for concurrent use.
type Filter struct{ program cel.Program }

// Compile checks a filter. Its error says where the fault is.
func Compile(text string) (*Filter, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("is %d bytes long; the limit is %d", len(text), MaxLength)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Parse(text)
	if issues.Err() == nil {
		if err := prepare(tree.NativeRep()); err != nil {
			return nil, err
		}
		weighComparisons(tree.NativeRep())
		tree, issues = env.Check(tree)
	}
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message, _, _ := strings.Cut(first.Message, " expecting {") // the list of every token that could follow
		return nil, fmt.Errorf("line %d, column %d: %s", max(first.Location.Line(), 1), max(first.Location.Column()+1, 1), message)
	}
	if result := tree.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must be true or false, but gives a value of type %s", result)
	}
	estimate, err := env.EstimateCost(tree, sizes{})
	if err != nil {
		return nil, err
	}
	if estimate.Max > maxCost {
		return nil, fmt.Errorf("is too costly: about %d steps on lists of %d, and the limit is %d; avoid loops within loops", estimate.Max, assumedSize, maxCost)
	}
	program, err := env.Program(tree, cel.CostTracking(runningCost{}), cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
	return &Filter{program}, err
}

// prepare renames the variable "type", and bounds regular expressions, whose
// cost CEL judges by their length alone.
func prepare(tree *ast.AST) (err error) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.IdentKind && e.AsIdent() == "type" {
			e.SetKindCase(ast.NewExprFactory().NewIdent(e.ID(), typeVariable))
		}
		if e.Kind() == ast.ComprehensionKind && e.AsComprehension().IterVar() == "type" {
			err = errors.New(`"type" is the event's type; give the loop's variable another name`)
		}
		if e.Kind() != ast.CallKind || e.AsCall().FunctionName() != overloads.Matches || len(e.AsCall().Args()) == 0 {
			return
		}
		pattern := e.AsCall().Args()[len(e.AsCall().Args())-1]
		if fault := checkRegexp(pattern); fault != nil {
			at := tree.SourceInfo().GetStartLocation(pattern.ID())
			err = fmt.Errorf("line %d, column %d: %w", at.Line(), at.Column()+1, fault)
		}
	}))
	return err
}

func checkRegexp(pattern ast.Expr) error {
	text, isLiteral := pattern.AsLiteral().(types.String)
	if !isLiteral {
		return errors.New("a regular expression must be a quoted string")
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return err
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxRegexp {
		return errors.New("the regular expression is too large")
	}
	return nil
}

type sizes struct{}

func (sizes) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// Input is the event that a filter sees.
type Input struct {
	Type     string
	Channels []string
	// Data returns the decoded data. It is called only if the filter reads it.
	Data func() any
}

// ResolveName implements [interpreter.Activation].
func (in *Input) ResolveName(name string) (any, bool) {
	switch name {
	case typeVariable:
		return in.Type, true
	case "channels":
		return in.Channels, true
	case "data":
		return in.Data(), true
	}
	return nil, false
}

// Parent implements [interpreter.Activation].
func (*Input) Parent() interpreter.Activation { return nil }

// Match runs the filter. One that fails on an event does not match it.
func (f *Filter) Match(in *Input) (bool, error) {
	value, _, err := f.program.Eval(in)
	if err != nil {
		return false, err
	}
	matched, isBool := value.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("it gave a value of type %s, not true or false", value.Type().TypeName())
	}
	return matched, nil
}
