package mpiargs

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const mapBy = "--map-by="

func (r *reading) host(values []string) error {
	program := len(r.line.Programs) - 1
	r.hosts[program] = append(r.hosts[program], values[0])
	return nil
}

// oneHost captures the name in HOST or HOST:N.
var oneHost = regexp.MustCompile(`^([^][,:/\s]+)(:\d+)?$`)

// settleHosts gives the job the first program's hosts, unless others have their own.
func (r *reading) settleHosts() error {
	if _, first := r.hosts[0]; len(r.hosts) == 0 || first && len(r.hosts) == 1 {
		for _, list := range r.hosts[0] {
			r.line.Flags = append(r.line.Flags, "--host="+list)
		}
		return nil
	}
	if slices.ContainsFunc(r.line.Flags, func(flag string) bool { return strings.HasPrefix(flag, mapBy) || strings.HasPrefix(flag, "--host=") }) {
		return errors.New("a --host for each program cannot go with another mapping or list of hosts")
	}
	for i, program := range r.line.Programs {
		name := oneHost.FindStringSubmatch(strings.Join(r.hosts[i], ","))
		if name == nil {
			return errors.New("--host after a colon is implemented only if each program names one host; else put it before the first, or use --rankfile")
		}
		r.line.Flags = append(r.line.Flags, fmt.Sprintf("--host=%s:%d", name[1], program.Ranks))
	}
	r.line.Flags = append(r.line.Flags, mapBy+"seq:wrap")
	return nil
}

// bySlot captures the modifiers of a mapping by slot.
var bySlot = regexp.MustCompile(`(?i)^` + mapBy + `(?:slot|core)?(:.*)?$`)

// settleMapping keeps one flag from silently undoing another. A count per node
// already maps by slot, so it can go with that, and takes on its modifiers.
func (r *reading) settleMapping() error {
	l := &r.line
	perNode := func(flag string) bool { return strings.HasPrefix(flag, mapBy+"ppr:") }
	if i := slices.IndexFunc(l.Flags, perNode); i >= 0 {
		for _, flag := range l.Flags {
			if match := bySlot.FindStringSubmatch(flag); match != nil {
				l.Flags[i] += match[1]
			}
		}
		l.Flags = slices.DeleteFunc(l.Flags, bySlot.MatchString)
	}
	mappings := slices.Compact(slices.DeleteFunc(slices.Clone(l.Flags), func(flag string) bool { return !strings.HasPrefix(flag, mapBy) }))
	switch {
	case len(mappings) > 1:
		return fmt.Errorf("the flags ask for two mappings, %s and %s", mappings[0], mappings[1])
	case len(mappings) == 0 && r.defaultMapping != "":
		l.Flags = append(l.Flags, mapBy+r.defaultMapping)
	case !r.hydra: // which has no limit of slots, and goes round its hosts until all ranks are placed
	case len(mappings) == 0:
		l.Flags = append(l.Flags, mapBy+"seq:wrap")
	case perNode(mappings[0]):
		l.Flags = append(slices.DeleteFunc(l.Flags, perNode), mappings[0]+":wrap")
	default:
		l.Flags = append(l.Flags, "--oversubscribe")
	}
	return nil
}
