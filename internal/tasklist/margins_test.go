package tasklist

import (
	"strings"
	"testing"
)

func TestRowsOfUnitsAndTotalsAreRefused(t *testing.T) {
	long := strings.Repeat("a,1\n", 3*sampleRows)
	for text, want := range map[string]string{
		"id,n,day\na,1,x\nb,2,y\nTotal,3,\n":   `f:4: the row "Total,3," looks like totals`,
		"x;id;n\n1;a;1,5\n;SUMME:;1.001,5\n\n": "f:3: the row",
		"id,n\n" + long + "Grand total,60\n":   "f:62: the row",
		"id,size,rate\n,-,-\na,1,2\n":          `f:2: the row ",-,-" looks like units`,
		"id,size\n[-],[mm]\n" + long:           "f:2: the row",
		"size,mass\nmm,kg\n1,2e3\n":            "f:2: the row",

		"id,n\na,1\nb,2\nc,3\n":       "",
		"op\nmean\nsum\n":             "",
		"op,file\nmean,a\nsum,b\n":    "",
		"op,n\ntotal,1\nmean,2\n":     "",
		"depth\nNone\n5\n":            "",
		"id,depth\nbase,None\nb,5\n":  "",
		"seed,depth\n1,auto\n2,5\n":   "",
		"id,note\n,first\nb,second\n": "",
	} {
		whole := must(ReadWholeCSV(strings.NewReader(text), "f"))
		if rows := strings.Count(strings.TrimSpace(text), "\n"); whole.Count != rows {
			t.Errorf("%q has %d tasks when read whole, want %d", text, whole.Count, rows)
		}
		if _, err := ReadCSV(strings.NewReader(text), "f"); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}
