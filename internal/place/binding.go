package place

import (
	"fmt"
	"slices"
	"strings"
)

// Binding is the part of a node that each rank is confined to.
type Binding uint8

// These numbers are stored, and must never change.
const (
	Unbound Binding = iota
	ToCore
	ToNUMA
	ToPackage
	ToThread
)

var bindingNames = []string{"none", "core", "numa", "package", "hwthread"}

func (b Binding) String() string { return bindingNames[min(int(b), len(bindingNames)-1)] }

// levelNamed returns Unbound for a name that is no part of a node. A socket is a package.
func levelNamed(name string) Binding {
	if name == "socket" {
		return ToPackage
	}
	return Binding(max(slices.Index(bindingNames, name), 0))
}

// ParseBinding reads the argument of --bind-to, in any letter case.
func ParseBinding(text string) (Binding, error) {
	name := strings.TrimSuffix(strings.ToLower(text), ":overload-allowed") // which it always is
	if level := levelNamed(name); level != Unbound || name == "none" || name == "" {
		return level, nil
	}
	return Unbound, fmt.Errorf("--bind-to %s is not implemented; use %s", text, strings.Join(bindingNames, ", "))
}
