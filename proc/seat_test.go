package proc

import (
	"fmt"
	"testing"
)

func TestNumberList(t *testing.T) {
	list := ListOf([]int{8, 2, 0, 1, 3, 2, 11, 10})
	if got := fmt.Sprint(list, list.Numbers(), ListOf(nil).Numbers()); got != "0-3,8,10-11[0 1 2 3 8 10 11] []" {
		t.Errorf("got %s", got)
	}
}

func TestRanksAndLocalityOfSeats(t *testing.T) {
	seats := Seats{
		{Cores: "0", NUMAs: "1", Packages: "0"},
		{Cores: "4", NUMAs: "10", Packages: "1"},
		{Cores: "2", NUMAs: "2", Packages: "0"},
		{Cores: "0-3", NUMAs: "1-2", Packages: "0"},
		{CPUs: "0-7"},
		{Cores: "1", NUMAs: "1", Packages: "0"},
	}
	for local, want := range []string{
		"0 0 {true true true true}", "0 0 {true false false false}", "0 1 {true true false false}",
		"1 2 {true true true true}", "0 0 {true false false false}", "2 3 {true true true false}",
	} {
		if got := fmt.Sprint(seats.NUMARank(local), seats.PackageRank(local), seats.Of(local).Locality(seats.Of(0))); got != want {
			t.Errorf("local rank %d: got %s, want %s", local, got, want)
		}
	}
	if alike := (Seats{{CPUs: "0-7"}}); alike.Of(5) != alike[0] || alike.NUMARank(5) != 5 {
		t.Errorf("a single seat gives %v and NUMA rank %d", alike.Of(5), alike.NUMARank(5))
	}
}
