package alloc

import (
	"fmt"
	"testing"
)

func TestReadRankfile(t *testing.T) {
	for text, want := range map[string]string{
		"rank 1=+n0 slot=0:1 # x\nrank 0=BIRCH slot=0-1,4\nrank 2=ash":    `[birch.test ash ash] ["0-1,4" "0:1" ""]`,
		"\ufeffRANK\t0 = +N1  Slot = 0, 1\r\nrank 1=[::1] slot=0:*;1:0-2": `[birch.test ::1] ["0,1" "0:*;1:0-2"]`,

		"rank 0=ash\nrank 0=ash": "!line 2: rank 0 was already placed",
		"rank 0=ash\nrank 2=ash": "!no line for rank 1",
		"rank 999999999999=ash":  "!no line for rank 0",
		"rank -1=ash":            "!not a whole number",
		"rank 0=+n3":             "!not one of the 3 nodes",
		"rank 0=+n-1":            "!not one of the 3 nodes",
		"rank 0=cedar":           "!cedar is not in",
		"rank 0=ash slot=":       "!not a list of cores",
		"rank 0=ash slot=1 2":    "!not a list of cores",
		"rank 0=ash slot=3-1":    "!runs backwards",
		"rank 0=ash core=1":      `!found "core"`,
		"ash slots=2":            "!expected rank N=HOST",
		"# nothing":              "!places no ranks",
	} {
		hosts, cpus, err := ReadRankfile(tempFile(t, text), []string{"ash", "birch.test", "::1"})
		expect(t, fmt.Sprintf("%s %q", hosts, cpus), err, want)
	}
}

func TestRankfileWithoutNodes(t *testing.T) {
	hosts, _, err := ReadRankfile(tempFile(t, "rank 0=Ash\nrank 1=ash\nrank 2=elm"), nil)
	expect(t, fmt.Sprint(hosts), err, "[Ash Ash elm]")
}
