package batch

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"
)

func TestBatcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		proceed := make(chan struct{})
		b := Batcher[int, int]{Limit: 10, Weigh: func(n int) int { return n }, Run: func(ins []int) ([]int, error) {
			<-proceed
			batches = append(batches, ins)
			return ins, nil
		}}
		abandoned, abandon := context.WithCancel(t.Context())
		for _, n := range []int{1, 2, 3, 4, 5, 20, 6} {
			go func() {
				if n == 4 {
					_, _ = b.Do(abandoned, n)
				} else if got, err := b.Do(t.Context(), n); got != n {
					t.Errorf("request %d got %d, %v", n, got, err)
				}
			}()
			synctest.Wait()
		}
		abandon()
		close(proceed)
		synctest.Wait()
		if want := [][]int{{1}, {2, 3, 5}, {20}, {6}}; !reflect.DeepEqual(batches, want) {
			t.Errorf("got batches %v, want %v", batches, want)
		}
	})
}
