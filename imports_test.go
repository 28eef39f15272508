package muster_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// within reports whether path is one of roots, or below one.
func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// objection says why the package in dir must not import path, or is empty.
func objection(dir, path string) string {
	switch {
	case within(dir, "fsm", "internal/place") && within(path, "net", "os"):
		return "the package must be free of I/O"
	case strings.HasPrefix(path, "github.com/hashicorp/raft") && !within(dir, "store", "transport"):
		return "only store and transport deal with Raft"
	case within(path, "github.com/hashicorp/memberlist") && !within(dir, "membership", "transport"):
		return "only membership and transport deal with memberlist"
	}
	return ""
}

func TestImports(t *testing.T) {
	seen := map[string]bool{}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		dir := filepath.Dir(name)
		seen[dir] = true
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			if why := objection(dir, path); why != "" {
				t.Errorf("%s imports %s: %s", name, path, why)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"fsm", "internal/place", "store", "transport", "membership"} {
		if !seen[dir] {
			t.Errorf("the rules name %s, which has no Go files", dir)
		}
	}
}
