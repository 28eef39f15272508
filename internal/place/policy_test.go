package place

import (
	"strings"
	"testing"
)

func TestParsePolicy(t *testing.T) {
	for text, want := range map[string]Policy{
		"":                         {},
		"slot":                     {},
		"NODE":                     {By: ByNode},
		"hwthread":                 {},
		"Socket":                   {Across: ToPackage},
		"numa:oversubscribe":       {Across: ToNUMA, Oversubscribe: true},
		"seq:wrap":                 {By: BySeq, Wrap: true, Oversubscribe: true},
		"ppr:2:socket:PE=4":        {By: ByPPR, PerNode: 2, Across: ToPackage, Cores: 4},
		"node:pe=2,oversubscribe":  {By: ByNode, Cores: 2, Oversubscribe: true},
		"Seq":                      {By: BySeq},
		"ppr:12:node":              {By: ByPPR, PerNode: 12},
		":OVERSUBSCRIBE":           {Oversubscribe: true},
		"node:oversubscribe":       {By: ByNode, Oversubscribe: true},
		"PPR:2:Node:OverSubscribe": {By: ByPPR, PerNode: 2, Oversubscribe: true},
	} {
		if got, err := ParsePolicy(text); got != want || err != nil {
			t.Errorf("ParsePolicy(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestParsePolicyErrors(t *testing.T) {
	for cause, texts := range map[string][]string{
		"only seq and ppr can wrap":       {"node:wrap", ":wrap"},
		Mappings:                          {"none", "l3cache", "ppr", "ppr:2", "ppr:2:slot", "oversubscribe"},
		"is not implemented":              {"node:", "socket:span", "ppr:1:node:pe"},
		"PE must be a number":             {"slot:pe=0", ":pe=", "node:pe=-1", "node:pe=99999999999"},
		"ranks per node must be a number": {"ppr:0:node", "ppr:-1:node", "ppr::node", "ppr:x:node", "ppr:99999999:node"},
	} {
		for _, text := range texts {
			if _, err := ParsePolicy(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("ParsePolicy(%q): got error %v, want one with %q", text, err, cause)
			}
		}
	}
}

func TestBindingFollowsTheMapping(t *testing.T) {
	for _, test := range []struct {
		policy Policy
		bindTo string
		want   Binding
	}{
		{Policy{}, "", Unbound},
		{Policy{Across: ToNUMA}, "", ToNUMA},
		{Policy{Across: ToNUMA}, "none", Unbound},
		{Policy{Across: ToNUMA, Cores: 2}, "", ToCore},
	} {
		if got, err := test.policy.Binding(test.bindTo); got != test.want || err != nil {
			t.Errorf("%v with %q: got %v (%v), want %v", test.policy, test.bindTo, got, err, test.want)
		}
	}
	if _, err := (Policy{Cores: 2}).Binding("socket"); err == nil {
		t.Error("PE goes with --bind-to socket")
	}
}

func FuzzParsePolicy(f *testing.F) {
	for _, seed := range []string{"", "node", "seq:wrap", "socket", "ppr:2:node:oversubscribe", "ppr:1:numa:pe=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePolicy(text)
		if err != nil {
			return
		}
		if again, err := ParsePolicy(p.String()); again != p || err != nil || p.Validate() != nil {
			t.Fatalf("%q became %v and then %v, %v", text, p, again, err)
		}
	})
}
