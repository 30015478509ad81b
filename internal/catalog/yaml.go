package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// Aliases let a small document stand for a vast one, or for an endless one.
const (
	maxExpanded  = 64 << 20
	maxYAMLDepth = 500
)

var (
	// The parser refuses "%YAML 1.2", the version that OpenAPI recommends.
	versionDirective = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
	leadingZeros     = regexp.MustCompile(`^([-+]?)0+(\d+)$`)
)

// yamlToJSON goes by the document's nodes, since decoding would round large numbers and respell dates.
func yamlToJSON(text []byte) ([]byte, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(versionDirective.ReplaceAll(text, []byte("%YAML 1.1"))))
	var c converter
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return c.out, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == "!!null":
		case c.out != nil:
			return nil, fmt.Errorf("line %d: a second document begins; import one at a time", document.Line)
		default:
			if err := c.value(document.Content[0], 0); err != nil {
				return nil, err
			}
		}
	}
}

type converter struct {
	out    []byte
	merged int // keys that were looked at, whether written or not
}

func (c *converter) checkSize(node *yaml.Node, depth int) error {
	if depth > maxYAMLDepth || len(c.out)+16*c.merged > maxExpanded {
		return fmt.Errorf("line %d: with its aliases written out, it is too deep or too large", node.Line)
	}
	return nil
}

func (c *converter) value(node *yaml.Node, depth int) (err error) {
	if err := c.checkSize(node, depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		err = c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err = c.members(node, map[string]bool{}, depth)
		c.end('}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i := 0; err == nil && i < len(node.Content); i++ {
			err = c.value(node.Content[i], depth+1)
			c.out = append(c.out, ',')
		}
		c.end(']')
	default:
		c.out, err = appendScalar(c.out, node)
	}
	return err
}

func (c *converter) end(bracket byte) {
	c.out = append(bytes.TrimSuffix(c.out, []byte{','}), bracket)
}

// members writes a mapping's own keys, and then those that "<<" merges in, less any already written.
func (c *converter) members(node *yaml.Node, written map[string]bool, depth int) error {
	if node = unalias(node); node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: only a mapping can be merged", node.Line)
	}
	c.merged += len(node.Content)
	if err := c.checkSize(node, depth); err != nil {
		return err
	}
	var bases []*yaml.Node
	own := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := unalias(pair[0]), unalias(pair[1])
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case key.ShortTag() == "!!merge":
			bases = append(bases, value)
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key must be text; quote it", key.Line)
		case own[key.Value]:
			return fmt.Errorf("line %d: %.100q is given twice", key.Line, key.Value)
		case !written[key.Value]:
			own[key.Value], written[key.Value] = true, true
			c.out, _ = jsontext.AppendQuote(c.out, key.Value) // the parser admits only UTF-8
			c.out = append(c.out, ':')
			if err := c.value(value, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	c.merged += len(bases)
	for _, base := range bases {
		if err := c.members(base, written, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func appendScalar(out []byte, node *yaml.Node) ([]byte, error) {
	// YAML 1.2 reads 0123 as decimal, where the parser would take it for octal.
	number := jsontext.Value(leadingZeros.ReplaceAllString(node.Value, "$1$2"))
	if node.Style == 0 && number.Kind() == '0' && number.IsValid() {
		return append(out, number...), nil
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) {
		return jsontext.AppendQuote(out, node.Value)
	}
	var value any
	if node.Decode(&value) == nil {
		if text, err := json.Marshal(value); err == nil {
			return append(out, text...), nil
		}
	}
	return nil, fmt.Errorf("line %d: JSON has no value for %.100q; quote it", node.Line, node.Value)
}
