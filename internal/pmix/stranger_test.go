//go:build !nopmix

package pmix

import "testing"

func TestStrangersAreToldFromRanks(t *testing.T) {
	const (
		listener  = "0: 0100007F:1000 00000000:0000 0A 0:0 0:0 0 1000 0 11\n"
		accepted  = "1: 0100007F:1000 0100007F:2000 01 0:0 0:0 0 1000 0 12\n"
		rank      = "2: 0100007F:2000 0100007F:1000 01 0:0 0:0 0 1000 0 13\n"
		stranger  = "2: 0100007F:2000 0100007F:1000 01 0:0 0:0 0 1001 0 13\n"
		bystander = "3: 0100007F:3000 0100007F:4000 01 0:0 0:0 0 1001 0 14\n"
	)
	for table, want := range map[string]bool{
		listener + accepted + rank + bystander: false,
		listener + accepted + stranger:         true,
		"":                                     true,
	} {
		if got := hasStranger(table, map[string]bool{"11": true, "12": true}, 1000); got != want {
			t.Errorf("got %v for\n%s", got, table)
		}
	}
}
