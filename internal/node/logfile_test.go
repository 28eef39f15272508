package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALongLogIsTrimmedUnderItsWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "daemon.log")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for _, text := range []string{"short\n", strings.Repeat("x", maxLogSize) + "last\n", "next\n"} {
		if _, err := log.WriteString(text); err != nil {
			t.Fatal(err)
		}
		trimLog(path)
	}
	current, _ := os.ReadFile(path)
	earlier, _ := os.ReadFile(path + ".1")
	if string(current) != "next\n" || len(earlier) != maxLogSize || !strings.HasSuffix(string(earlier), "last\n") {
		t.Errorf("the log holds %.20q, and the one before it %d bytes", current, len(earlier))
	}
}
