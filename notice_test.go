package muster_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestNoticeNamesEveryLinkedModule(t *testing.T) {
	notice, err := os.ReadFile("NOTICE")
	if err != nil {
		t.Fatal(err)
	}
	var linked []string
	for _, arch := range []string{"amd64", "arm64"} {
		list := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./cmd/muster")
		list.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
		list.Stderr = t.Output()
		out, err := list.Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("go list found no modules for %s: %v", arch, err)
		}
		linked = append(linked, strings.Fields(string(out))...)
	}
	slices.Sort(linked)
	for _, module := range slices.Compact(linked) {
		if !strings.Contains(string(notice), "\n  "+module+" ") {
			t.Errorf("%s is linked into muster; read its licence and add it to NOTICE", module)
		}
	}
}
