package alloc

import (
	"errors"
	"fmt"
	"strings"
)

// errNoNodeList marks an HPC Pack job whose nodes only the service can tell.
var errNoNodeList = errors.New("give --hpcpack URL to ask the head node")

func hpcPackJobNodes(env environ) ([]Node, error) {
	problem := "CCP_NODES is not set, although this is an HPC Pack job"
	for _, variable := range []string{"CCP_NODES", "CCP_NODES_CORES"} {
		switch value := env.get(variable); {
		case value == "":
		case strings.EqualFold(value, "Overflow"):
			problem = variable + " is Overflow: the node list was too long for it"
		default:
			nodes, err := parseCCPNodes(strings.Fields(value))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
			return nodes, nil
		}
	}
	return nil, fmt.Errorf("%s; %w", problem, errNoNodeList)
}

// parseCCPNodes reads "COUNT NAME CORES ...". As in MS-MPI, omitted cores mean
// one, and whatever follows the announced nodes is ignored.
func parseCCPNodes(fields []string) ([]Node, error) {
	announced, err := parseNumber("node count", fields[0], MaxNodes)
	if err != nil {
		return nil, err
	}
	var t tally
	fields = fields[1:]
	for i := range announced {
		if len(fields) == 0 {
			return nil, fmt.Errorf("it announces %d nodes but lists %d", announced, i)
		}
		name, cores := fields[0], "1"
		if fields = fields[1:]; allDigits(strings.TrimPrefix(fieldAt(fields, 0), "-")) {
			cores, fields = fields[0], fields[1:]
		}
		if err := t.addCounted(name, cores); err != nil {
			return nil, err
		}
	}
	return t.nodes, nil
}
