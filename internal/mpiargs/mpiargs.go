// Package mpiargs reads a command line as Open MPI's mpirun and MPICH's Hydra
// would. A flag that Muster does not implement is refused by name, never ignored.
package mpiargs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Program is one program of a job, with what its own flags say.
type Program struct {
	Argv  []string
	Ranks int
	Dir   string
	Env   []string // NAME=value; the job's come first
}

// Line is a command line in Muster's own terms.
type Line struct {
	// Flags are the job's, each as --name or --name=value.
	Flags    []string
	Programs []Program
	// BareHostIsOne says that --host was meant as mpirun's, where a name without a count is one slot.
	BareHostIsOne bool
}

// Parser reads command lines.
type Parser struct {
	// Native says whether Muster has a flag of that name, and whether it takes a value.
	Native    func(name string) (known, takesValue bool)
	LookupEnv func(name string) (string, bool)
	// Mpiexec says that the command was called by that name, or as mpirun. It then
	// heeds their variables, and every lone colon starts another program. Otherwise
	// one must be followed by flags that include -n.
	Mpiexec bool
}

type reading struct {
	Parser
	args    []string
	line    Line
	env     []string // the job's
	program *Program
	hosts   map[int][]string // as given for each program, by its number
	hydra   bool             // a flag that only Hydra has names hosts or counts

	defaultMapping string
}

// option is one of mpirun's flags. Any may be spelt with one dash or two.
type option struct {
	values     int
	perProgram bool
	apply      func(r *reading, values []string) error
}

// as makes an option that stands for Muster's flags, with %s for its value.
func as(values int, flags ...string) option {
	return option{values: values, apply: func(r *reading, given []string) error {
		for _, flag := range flags {
			r.line.Flags = append(r.line.Flags, strings.ReplaceAll(flag, "%s", strings.Join(given, "")))
		}
		return nil
	}}
}

// asHydra is [as] for a flag that brings Hydra's way of placing ranks.
func asHydra(flag string) option {
	return option{values: 1, apply: func(r *reading, given []string) error {
		r.hydra = true
		return as(1, flag).apply(r, given)
	}}
}

var countNames = []string{"n", "np", "c"}

func lookup(name string) (option, bool) {
	switch name {
	case "n", "np", "c":
		return option{1, true, (*reading).count}, true
	case "wdir", "wd":
		return option{1, true, (*reading).directory}, true
	case "x":
		return option{1, true, (*reading).export}, true
	case "env":
		return option{1, true, func(r *reading, v []string) error { return r.pair(&r.program.Env, v[0]) }}, true
	case "genv":
		return option{1, true, func(r *reading, v []string) error { return r.pair(&r.env, v[0]) }}, true
	case "mca", "gmca", "omca":
		return option{2, true, func(r *reading, v []string) error { return r.parameter("OMPI_MCA_", v) }}, true
	case "pmixmca":
		return option{2, true, func(r *reading, v []string) error { return r.parameter("PMIX_MCA_", v) }}, true
	case "prtemca":
		return option{2, false, (*reading).launcherParameter}, true
	case "N", "npernode":
		return as(1, "--map-by=ppr:%s:node"), true
	case "npersocket":
		return as(1, "--map-by=ppr:%s:package"), true
	case "pernode":
		return as(0, "--map-by=ppr:1:node"), true
	case "bynode":
		return as(0, "--map-by=node"), true
	case "H":
		return option{1, true, func(r *reading, v []string) error { r.line.BareHostIsOne = true; return r.host(v) }}, true
	case "host":
		return option{1, true, (*reading).host}, true
	case "machinefile":
		return as(1, "--hostfile=%s"), true
	case "rf":
		return as(1, "--rankfile=%s"), true
	case "ppn":
		return asHydra("--map-by=ppr:%s:node"), true
	case "hosts":
		return asHydra("--host=%s"), true
	case "f":
		return asHydra("--hostfile=%s"), true
	case "l":
		return as(0, "--prepend-rank"), true
	case "V":
		return as(0, "--version"), true
	case "h":
		return as(0, "--help"), true
	case "allow-run-as-root", "genvall", "envall": // these hold anyway
		return as(0), true
	}
	return option{}, false
}

// Parse reads the arguments that follow the command's name.
func (p Parser) Parse(args []string) (Line, error) {
	r := &reading{Parser: p, args: args, hosts: map[int][]string{}}
	if p.Mpiexec {
		r.line.BareHostIsOne, r.line.Flags = true, p.variables()
	}
	for more := true; more; {
		r.line.Programs = append(r.line.Programs, Program{})
		r.program = &r.line.Programs[len(r.line.Programs)-1]
		if err := r.flags(); err != nil {
			return Line{}, err
		}
		more = r.command()
	}
	for i := range r.line.Programs {
		program := &r.line.Programs[i]
		program.Env = slices.Concat(r.env, program.Env)
		switch {
		case len(r.line.Programs) == 1:
		case len(program.Argv) == 0:
			return Line{}, errors.New("each side of a colon needs a command")
		case program.Ranks == 0 && p.Mpiexec:
			program.Ranks = 1
		case program.Ranks == 0:
			return Line{}, errors.New("with several programs, each needs its -n")
		}
	}
	if slices.Contains(r.line.Flags, "--tag-output") && slices.Contains(r.line.Flags, "--prepend-rank") {
		return Line{}, errors.New("--tag-output cannot go with -l or --prepend-rank")
	}
	if err := cmp.Or(r.settleHosts(), r.settleMapping()); err != nil {
		return Line{}, err
	}
	return r.line, nil
}

// variables returns the flags that the environment stands for. Those on the line come later, and win.
func (p Parser) variables() (flags []string) {
	if limit, _ := p.LookupEnv("MPIEXEC_TIMEOUT"); limit != "" && limit[0] != '-' { // to Hydra, a negative one is none
		flags = append(flags, "--timeout="+limit)
	}
	value, _ := p.LookupEnv("OMPI_MCA_" + oversubscribeParameter)
	if flag, ok := oversubscribeFlag(value); ok {
		flags = append(flags, flag)
	}
	if value, _ := p.LookupEnv("PRTE_MCA_" + mappingParameter); strings.EqualFold(value, ":oversubscribe") {
		flags = append(flags, "--oversubscribe")
	}
	return flags
}

const (
	oversubscribeParameter = "rmaps_base_oversubscribe"
	mappingParameter       = "rmaps_default_mapping_policy"
)

func oversubscribeFlag(value string) (flag string, ok bool) {
	on, ok := map[string]bool{"1": true, "true": true, "yes": true, "0": false, "false": false, "no": false}[strings.ToLower(value)]
	return fmt.Sprint("--oversubscribe=", on), ok
}

func (r *reading) take() string {
	arg := r.args[0]
	r.args = r.args[1:]
	return arg
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func (r *reading) flags() error {
	for len(r.args) > 0 && isFlag(r.args[0]) {
		arg := r.take()
		if arg == "--" {
			break
		}
		if err := r.flag(arg); err != nil {
			return err
		}
	}
	return nil
}

// split returns a flag's name, and the value that is joined to it as in --map-by=node or -n4.
func split(arg string) (name string, joined []string) {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	if digits := strings.TrimPrefix(name, "n"); !hasValue && digits != name && digits != "" && strings.Trim(digits, "0123456789") == "" {
		return "n", []string{digits}
	}
	if hasValue {
		joined = []string{value}
	}
	return name, joined
}

func (r *reading) flag(arg string) error {
	name, values := split(arg)
	opt, ok := lookup(name)
	if known, takesValue := r.Native(name); !ok && known {
		if opt, ok = as(0, "--"+name), true; takesValue || values != nil {
			opt = as(1, "--"+name+"=%s")
		}
	}
	spelt, _, _ := strings.Cut(arg, "=")
	switch {
	case !ok:
		return fmt.Errorf("the flag %s is not implemented; see `muster run --help`", spelt)
	case len(r.line.Programs) > 1 && !opt.perProgram:
		return fmt.Errorf("the flag %s is not implemented for one program alone; put it before the first", spelt)
	case len(values) > opt.values:
		return fmt.Errorf("the flag %s takes no value", spelt)
	case len(values)+len(r.args) < opt.values:
		return fmt.Errorf("the flag %s needs a value", spelt)
	}
	for len(values) < opt.values {
		values = append(values, r.take())
	}
	if err := opt.apply(r, values); err != nil {
		return fmt.Errorf("%s %w", spelt, err)
	}
	return nil
}

// command reads a program's arguments, and reports whether another program follows.
func (r *reading) command() bool {
	for len(r.args) > 0 {
		arg := r.take()
		if arg == ":" && (r.Mpiexec || r.countFollows()) {
			return true
		}
		r.program.Argv = append(r.program.Argv, arg)
	}
	return false
}

// countFollows tells `: -x A -n 2 b` from the colon in `cut -d : -f 1`.
func (r *reading) countFollows() bool {
	for i := 0; i < len(r.args) && isFlag(r.args[i]); i++ {
		name, joined := split(r.args[i])
		opt, ok := lookup(name)
		known, takesValue := r.Native(name)
		switch {
		case slices.Contains(countNames[:2], name):
			return true
		case ok && (name == "env" || name == "genv") && i+1 < len(r.args) && !strings.Contains(r.args[i+1], "="):
			i += 2
		case ok:
			i += opt.values - len(joined)
		case !known:
			return false
		case takesValue && joined == nil:
			i++
		}
	}
	return false
}

func (r *reading) count(values []string) (err error) {
	if r.program.Ranks, err = strconv.Atoi(values[0]); err != nil || r.program.Ranks < 1 {
		return fmt.Errorf("must be at least 1, not %q", values[0])
	}
	return nil
}

func (r *reading) directory(values []string) error {
	r.program.Dir = values[0]
	return nil
}

// shared returns where Open MPI's settings go: before the first program they are the job's.
func (r *reading) shared() *[]string {
	if len(r.line.Programs) == 1 {
		return &r.env
	}
	return &r.program.Env
}

func (r *reading) export(values []string) error {
	name, value, given := strings.Cut(values[0], "=")
	if !given {
		if value, given = r.LookupEnv(name); !given {
			return nil // the ranks get the whole environment, and lack it too
		}
	}
	return set(r.shared(), name, value)
}

// pair reads Hydra's NAME VALUE or NAME=VALUE.
func (r *reading) pair(env *[]string, first string) error {
	name, value, given := strings.Cut(first, "=")
	if !given && len(r.args) == 0 {
		return errors.New("needs a name and a value")
	} else if !given {
		value = r.take()
	}
	return set(env, name, value)
}

func (r *reading) parameter(prefix string, values []string) error {
	if flag, ok := oversubscribeFlag(values[1]); ok && values[0] == oversubscribeParameter {
		r.line.Flags = append(r.line.Flags, flag)
		return nil
	}
	// These frameworks are mpirun's own, so the setting would do nothing here.
	framework, _, _ := strings.Cut(values[0], "_")
	if slices.Contains([]string{"plm", "ras", "rmaps", "odls"}, framework) || values[0] == "hwloc_base_binding_policy" {
		return steersLauncher(values[0])
	}
	return set(r.shared(), prefix+values[0], values[1])
}

// launcherParameter takes those of PRRTE's that are the default of a flag, which overrides them.
func (r *reading) launcherParameter(values []string) error {
	switch name, value := values[0], values[1]; name {
	case mappingParameter:
		mapping, crowded := strings.CutSuffix(strings.ToLower(value), ":oversubscribe")
		if r.defaultMapping = value; crowded { // which outlasts another mapping
			r.defaultMapping, r.line.Flags = mapping, slices.Insert(r.line.Flags, 0, "--oversubscribe")
		}
	case "hwloc_default_binding_policy":
		r.line.Flags = slices.Insert(r.line.Flags, 0, "--bind-to="+value)
	default:
		return steersLauncher(name)
	}
	return nil
}

func steersLauncher(parameter string) error {
	return fmt.Errorf("%s is not implemented: it steers mpirun itself; see --launcher, --map-by, --oversubscribe and --bind-to", parameter)
}

func set(env *[]string, name, value string) error {
	if name == "" {
		return errors.New("needs the name of a variable")
	}
	*env = append(*env, name+"="+value)
	return nil
}
