//go:build !nopmix

package pmix

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// library holds the C functions that we call. Given no callback, they block.
type library struct {
	serverInit     func(module *uintptr, infos *cInfo, count int) status
	registerJob    func(nspace *byte, localRanks int32, infos *cInfo, count int, callback, data uintptr) status
	deregisterJob  func(nspace *byte, callback, data uintptr)
	registerClient func(p *cProc, uid, gid uint32, object, callback, data uintptr) status
	setupFork      func(p *cProc, env ***byte) status
	requestModex   func(p *cProc, callback, data uintptr) status
	notify         func(event status, source *cProc, reach uint8, infos *cInfo, count int, callback, data uintptr) status
	parseCPUs      func(text *byte, set *cCPUSet) status
	destroyCPUs    func(set *cCPUSet)
	localityOf     func(set *cCPUSet, text **byte) status
	errorString    func(status) *byte
	malloc         func(size int) *byte
	free           func(unsafe.Pointer)
}

func load(path string) (*library, error) {
	// Global, since the library's plug-ins look for its symbols.
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, err
	}
	if _, err := purego.Dlsym(handle, "PMIx_Cpuset_destruct"); err != nil {
		return nil, fmt.Errorf("it is not a libpmix of version 4.2 or later: %w", err)
	}
	l := new(library)
	return l, bind(handle, map[string]any{
		"PMIx_server_init":                     &l.serverInit,
		"PMIx_server_register_nspace":          &l.registerJob,
		"PMIx_server_deregister_nspace":        &l.deregisterJob,
		"PMIx_server_register_client":          &l.registerClient,
		"PMIx_server_setup_fork":               &l.setupFork,
		"PMIx_server_dmodex_request":           &l.requestModex,
		"PMIx_Error_string":                    &l.errorString,
		"PMIx_Parse_cpuset_string":             &l.parseCPUs,
		"PMIx_Cpuset_destruct":                 &l.destroyCPUs,
		"PMIx_server_generate_locality_string": &l.localityOf,
		"malloc":                               &l.malloc,
		"PMIx_Notify_event":                    &l.notify,
		"free":                                 &l.free,
	})
}

// bind points each Go function at the C function of its name.
func bind(handle uintptr, functions map[string]any) error {
	for name, function := range functions {
		symbol, err := purego.Dlsym(handle, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(function, symbol)
	}
	return nil
}

func (l *library) check(operation string, result status) error {
	if result == statusOK || result == statusDoneAlready {
		return nil
	}
	return fmt.Errorf("%s: libpmix says %s", operation, unix.BytePtrToString(l.errorString(result)))
}

// takeTexts copies and frees an array of strings that the library made.
func (l *library) takeTexts(array **byte) []string {
	all := texts(array)
	for _, item := range unsafe.Slice(array, len(all)) {
		l.free(unsafe.Pointer(item))
	}
	l.free(unsafe.Pointer(array))
	return all
}
