//go:build !nopmix

package pmix

import (
	"context"
	"errors"

	"github.com/ebitengine/purego"

	"github.com/muster-hpc/muster/transport"
)

// saveHardware leaves nothing out, so that each reader can filter as if it had looked for itself.
func saveHardware(_ context.Context, h Hardware) (none transport.None, _ error) {
	const keepAll, includeDisallowed = 0, 1
	handle, err := purego.Dlopen(h.Library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return none, err
	}
	var (
		create    func(topology *uintptr) int32
		setFilter func(topology uintptr, filter int32) int32
		setFlags  func(topology, flags uintptr) int32
		discover  func(topology uintptr) int32
		export    func(topology uintptr, path string, flags uintptr) int32
	)
	if err := bind(handle, map[string]any{
		"hwloc_topology_init": &create, "hwloc_topology_set_all_types_filter": &setFilter, "hwloc_topology_set_flags": &setFlags,
		"hwloc_topology_load": &discover, "hwloc_topology_export_xml": &export,
	}); err != nil {
		return none, err
	}
	var t uintptr
	if create(&t) != 0 || setFilter(t, keepAll) != 0 || setFlags(t, includeDisallowed) != 0 || discover(t) != 0 || export(t, h.File, 0) != 0 {
		return none, errors.New("hwloc cannot describe this host")
	}
	return none, nil
}
