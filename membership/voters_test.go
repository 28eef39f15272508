package membership

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

func members(letters string) (ids []proc.MemberID) {
	for letter := range strings.SplitSeq(letters, "") {
		ids = append(ids, proc.MemberID(letter))
	}
	return ids
}

func TestQuota(t *testing.T) {
	for n, want := range map[int][2]int{0: {1, 0}, 1: {1, 0}, 2: {1, 1}, 3: {3, 0}, 15: {3, 0}, 16: {5, 0}, 5000: {5, 0}} {
		if voters, standbys := Quota(n); [2]int{voters, standbys} != want {
			t.Errorf("%d nodes: got %d and %d, want %v", n, voters, standbys, want)
		}
	}
}

// after returns the roster once the head has made the change.
func (r Roster) after(c Change) Roster {
	without := func(ids []proc.MemberID) []proc.MemberID {
		return slices.DeleteFunc(slices.Clone(ids), func(m proc.MemberID) bool { return m == c.Member || m == c.Replaces })
	}
	r.Voters, r.Standbys = without(r.Voters), without(r.Standbys)
	switch c.Action {
	case Promote:
		r.Voters = append(r.Voters, c.Member)
	case Enlist, Demote:
		r.Standbys = append(r.Standbys, c.Member)
	}
	return r
}

func TestNextSteps(t *testing.T) {
	for name, c := range map[string]struct{ voters, standbys, up, suspect, want string }{
		"founding":                {"a", "", "abcd", "", "enlist b, promote b, enlist c, promote c"},
		"two nodes":               {"a", "", "ab", "", "enlist b"},
		"lost voter":              {"abc", "", "abd", "", "enlist d, promote d for c"},
		"suspect voter":           {"abc", "", "abd", "c", "enlist d, promote d for c"},
		"suspect voter, no spare": {"abc", "", "ab", "c", ""},
		"down to two":             {"abc", "", "ab", "", "remove c, demote b"},
		"lost standby":            {"a", "b", "a", "", "remove b"},
		"lost before suspect":     {"abcde", "", "abcf", "dghijklmnopq", "enlist f, promote f for e"},
	} {
		r := Roster{Head: "a", Voters: members(c.voters), Standbys: members(c.standbys), Up: members(c.up), Suspect: members(c.suspect)}
		var steps []string
		for change := r.Next(); change.Action != Nothing && len(steps) < 10; change = r.Next() {
			step := fmt.Sprint([]string{Enlist: "enlist ", Promote: "promote ", Demote: "demote ", Remove: "remove "}[change.Action], string(change.Member))
			if change.Replaces != "" {
				step += " for " + string(change.Replaces)
			}
			steps, r = append(steps, step), r.after(change)
		}
		if got := strings.Join(steps, ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func anyRoster(t *rapid.T) Roster {
	r := Roster{Head: "a", Voters: members("a"), Up: members("a")}
	for _, m := range members("bcdefghijklmnopqrstuvwxyz")[:rapid.IntRange(0, 25).Draw(t, "others")] {
		var lost, outside []proc.MemberID
		state := rapid.SampledFrom([]*[]proc.MemberID{&r.Up, &r.Up, &r.Suspect, &lost}).Draw(t, "state")
		role := rapid.SampledFrom([]*[]proc.MemberID{&outside, &outside, &r.Voters, &r.Standbys}).Draw(t, "role")
		*state, *role = append(*state, m), append(*role, m)
	}
	r.Voters = rapid.Permutation(r.Voters).Draw(t, "order")
	return r
}

func (r Roster) living() (n int) {
	for _, voter := range r.Voters {
		if slices.Contains(r.Up, voter) {
			n++
		}
	}
	return n
}

func TestNextConvergesFromAnyRoster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := anyRoster(t)
		voters, standbys := Quota(len(r.Up) + len(r.Suspect))
		for steps := 0; r.Next().Action != Nothing; steps++ {
			c := r.Next()
			next := r.after(c)
			switch {
			case steps > 100:
				t.Fatalf("no end in sight at %+v", r)
			case c.Member == "" || c.Member == r.Head || c.Replaces == r.Head:
				t.Fatalf("%+v touches the head, or nobody", c)
			case c.Action == Promote && (!slices.Contains(r.Standbys, c.Member) || !slices.Contains(r.Up, c.Member)):
				t.Fatalf("%+v gives the vote to other than a living standby", c)
			case next.living()*len(r.Voters) < r.living()*len(next.Voters):
				t.Fatalf("%+v lowers the living share of %+v", c, r)
			case next.living() < min(r.living(), voters):
				t.Fatalf("%+v gives up a needed voter of %+v", c, r)
			}
			r = next
		}
		if r.living() != min(voters, len(r.Up)) || len(r.Voters) > voters {
			t.Fatalf("settled on %+v, with a quota of %d", r, voters)
		}
		if len(r.Suspect) == 0 && (len(r.Voters) != voters || len(r.Standbys) != standbys) {
			t.Fatalf("settled on %+v, with a quota of %d and %d", r, voters, standbys)
		}
	})
}
