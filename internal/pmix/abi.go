//go:build !nopmix

package pmix

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These mirror pmix_common.h on 64-bit Linux, where libpmix.so.2 keeps them fixed.
type (
	cProc struct {
		nspace [256]byte
		rank   uint32
	}
	cValue struct {
		kind dataType
		data [3]uint64 // a union
	}
	cInfo struct {
		key   [512]byte
		flags uint32
		value cValue
	}
	cPublished struct {
		by    cProc
		key   [512]byte
		value cValue
	}
	cArray struct {
		kind  dataType
		size  uintptr
		items unsafe.Pointer
	}
	cCPUSet [2]uintptr // only libpmix looks inside
	cApp    struct {
		command   *byte
		argv, env **byte
		dir       *byte
		ranks     int32
		info      *cInfo
		infos     uintptr
	}
)

type dataType uint16

const (
	typeBool   dataType = 1
	typeString dataType = 3
	typeSize   dataType = 4
	typePID    dataType = 5
	typeUint16 dataType = 13
	typeUint32 dataType = 14
	typeProc   dataType = 22
	typeInfo   dataType = 24
	typeBytes  dataType = 27
	typeArray  dataType = 39
	typeRank   dataType = 40
)

type status = int32

const (
	statusOK           status = 0
	statusError        status = -1
	statusTimeout      status = -24
	statusBadParameter status = -27
	statusNotFound     status = -46
	statusUnsupported  status = -47
	statusDuplicate    status = -53
	statusDoneAlready  status = -157 // and no callback will follow
)

func text(field []byte) string { return unix.ByteSliceToString(field) }

// texts copies an array of C strings that ends with NULL.
func texts(array **byte) (all []string) {
	for ; array != nil && *array != nil; array = (**byte)(unsafe.Add(unsafe.Pointer(array), unsafe.Sizeof(array))) {
		all = append(all, unix.BytePtrToString(*array))
	}
	return all
}

func copyBytes(data *byte, size uintptr) []byte {
	if data == nil {
		return nil
	}
	return bytes.Clone(unsafe.Slice(data, size))
}

func (v *cValue) pointer() *byte { return *(**byte)(unsafe.Pointer(&v.data)) }
func (v *cValue) text() string   { return unix.BytePtrToString(v.pointer()) }
func (v *cValue) bytes() []byte  { return copyBytes(v.pointer(), uintptr(v.data[1])) }

// find returns the value of a key among infos, or nil.
func find(infos []cInfo, key string) *cValue {
	for i := range infos {
		if text(infos[i].key[:]) == key {
			return &infos[i].value
		}
	}
	return nil
}

func number(kind dataType, n int) cValue { return cValue{kind, [3]uint64{uint64(n)}} }

func info(key string, value cValue) cInfo {
	made := cInfo{value: value}
	copy(made.key[:len(made.key)-1], key)
	return made
}

// An arena keeps alive the memory that values point to, which the collector
// cannot see. It must itself be kept until libpmix has read them.
type arena struct{ held []unsafe.Pointer }

func (a *arena) point(kind dataType, to unsafe.Pointer, size int) cValue {
	a.held = append(a.held, to)
	return cValue{kind, [3]uint64{uint64(uintptr(to)), uint64(size)}}
}

// cString returns s with a NUL after it.
func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func (a *arena) text(s string) cValue { return a.point(typeString, unsafe.Pointer(cString(s)), 0) }
func (a *arena) proc(p cProc) cValue  { return a.point(typeProc, unsafe.Pointer(&p), 0) }

func (a *arena) bytes(data []byte) cValue {
	return a.point(typeBytes, unsafe.Pointer(unsafe.SliceData(data)), len(data))
}

func (a *arena) infos(items ...cInfo) cValue { return array(a, typeInfo, items) }

func array[T any](a *arena, kind dataType, items []T) cValue {
	return a.point(typeArray, unsafe.Pointer(&cArray{kind, uintptr(len(items)), unsafe.Pointer(unsafe.SliceData(items))}), 0)
}
