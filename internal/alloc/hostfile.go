package alloc

import "fmt"

func readHostfile(path string, within *pool) (Allocation, error) {
	text, err := readText(path)
	if err != nil {
		return Allocation{}, fmt.Errorf("hostfile: %w", err)
	}
	return parseHostfile(path, text, within)
}

func parseHostfile(path, text string, within *pool) (Allocation, error) {
	r := request{within: within}
	err := eachLine(path, text, func(line string) error {
		fields := words(line)
		e, err := parseEntry(fields[0])
		if err != nil {
			return err
		}
		if err := e.setOptions(fields[1:]); err != nil {
			return err
		}
		return r.add(e)
	})
	if err != nil {
		return Allocation{}, err
	}
	if len(r.sequence) == 0 {
		return Allocation{}, fmt.Errorf("%s names no hosts", path)
	}
	return r.allocation(), nil
}

// ParseHosts reads a list as mpirun's --host would, without regard to any allocation. Errors call it name.
func ParseHosts(list, name string) (Allocation, error) { return parseHostList(list, name, nil, false) }

func parseHostList(list, name string, within *pool, bareIsWhole bool) (Allocation, error) {
	r := request{within: within}
	if !bareIsWhole {
		r.loneName = 1 // as in Open MPI and MPICH
	}
	for _, item := range split(list, func(r rune) bool { return r == ',' }) {
		for _, word := range words(item) {
			e, err := parseEntry(word)
			if err == nil {
				err = r.add(e)
			}
			if err != nil {
				return Allocation{}, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if len(r.sequence) == 0 {
		return Allocation{}, fmt.Errorf("%s names no hosts", name)
	}
	return r.allocation(), nil
}
