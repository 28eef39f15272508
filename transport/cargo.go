package transport

import "sync"

// Cargo, embedded in a reply, is bytes that follow its encoding, and that
// neither end copies. The callee must never change them.
type Cargo struct {
	Data []byte `codec:"-"`
	loan *loan
}

func (c *Cargo) hold() *Cargo { return c }

type laden interface{ hold() *Cargo }

// loan is memory for one piece of a flood, with its frame. Clearing and
// collecting new memory for each would take a tenth of the flood's time.
type loan [513 << 10]byte

var loans = sync.Pool{New: func() any { return new(loan) }}

// Borrow makes room for Data, and returns it uncleared. Such cargo has one owner:
// a handler that returns it gives it up, and the caller may pass it on or Release it.
func (c *Cargo) Borrow(size int) []byte {
	if size < len(loan{})/4 || size > len(loan{}) {
		c.Data = make([]byte, size)
	} else {
		c.loan = loans.Get().(*loan)
		c.Data = c.loan[:size:size]
	}
	return c.Data
}

// Release says that nothing refers to Data any more. It need not be called.
func (c *Cargo) Release() {
	repay(c.loan)
	*c = Cargo{}
}

func repay(lent ...*loan) {
	for _, l := range lent {
		if l != nil {
			loans.Put(l)
		}
	}
}
