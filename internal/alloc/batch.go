package alloc

import (
	"cmp"
	"fmt"
	"strings"
)

// readNodefile reads the scheduler's file that a variable names.
func readNodefile(env environ, variable string, addLine func(t *tally, fields []string) error) ([]Node, error) {
	path := env.get(variable)
	if path == "" {
		return nil, fmt.Errorf("%s is not set, although this is a batch job", variable)
	}
	var t tally
	text, err := readText(path)
	if err == nil {
		err = eachLine(path, text, func(line string) error { return addLine(&t, strings.FieldsFunc(line, isSpace)) })
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	if len(t.nodes) == 0 {
		return nil, fmt.Errorf("%s: %s names no hosts", variable, path)
	}
	return t.nodes, nil
}

// hostPerSlot reads a line of PBS's or LSF's file.
func hostPerSlot(t *tally, fields []string) error {
	if len(fields) > 1 {
		return fmt.Errorf("unexpected %s after the host name", quote(fields[1]))
	}
	_, err := t.add(Node{Name: fields[0], Slots: 1})
	return err
}

// hostAndSlots reads a line of Grid Engine's file, ignoring queue and binding.
func hostAndSlots(t *tally, fields []string) error {
	return t.addCounted(fields[0], fieldAt(fields, 1))
}

func fieldAt(fields []string, i int) string {
	if i < len(fields) {
		return fields[i]
	}
	return ""
}

// lsfNodes tries LSB_HOSTS last, as LSF drops it from large jobs.
func lsfNodes(env environ) ([]Node, error) {
	variable, value := env.first("LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS")
	switch {
	case value == "":
		return nil, fmt.Errorf("%s is not set, although this is an LSF job", variable)
	case variable == "LSB_DJOB_HOSTFILE":
		return readNodefile(env, variable, hostPerSlot)
	}
	width, add := 2, hostAndSlots
	if variable == "LSB_HOSTS" {
		width, add = 1, hostPerSlot
	}
	var t tally
	fields := strings.Fields(value)
	for i := 0; i < len(fields); i += width {
		if err := add(&t, fields[i:min(i+width, len(fields))]); err != nil {
			return nil, fmt.Errorf("%s: %w", variable, err)
		}
	}
	return t.nodes, nil
}

func gridEngineNodes(env environ) ([]Node, error) {
	if env.hasAny("PE_HOSTFILE") {
		return readNodefile(env, "PE_HOSTFILE", hostAndSlots)
	}
	// A job with no parallel environment has no file, and must still keep to
	// its slots on a shared host.
	host := env.get("HOSTNAME")
	if host == "" {
		return nil, nil
	}
	var t tally
	if err := t.addCounted(host, cmp.Or(env.get("NSLOTS"), "1")); err != nil {
		return nil, fmt.Errorf("HOSTNAME and NSLOTS: %w", err)
	}
	return t.nodes, nil
}
