//go:build !nopmix

package pmix

import (
	"runtime"
	"strings"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/muster-hpc/muster/proc"
)

// The upcalls of the name service.

func (s *server) publish(p *cProc, infos *cInfo, count, done, data uintptr) status {
	const untilFirstRead = 1
	entries := unsafe.Slice(infos, count)
	persistence := find(entries, "pmix.persist")
	var publications []Publication
	for i := range entries {
		made := Publication{By: s.rankID(p), Name: text(entries[i].key[:]), Once: persistence != nil && uint8(persistence.data[0]) == untilFirstRead}
		switch value := &entries[i].value; {
		case strings.HasPrefix(made.Name, "pmix."): // a directive
			continue
		case value.kind == typeString:
			made.Value = proc.ValueOf(value.text())
		case value.kind == typeBytes:
			made.Value = proc.ValueOf(value.bytes())
		default:
			return statusUnsupported
		}
		publications = append(publications, made)
	}
	go func() {
		result := statusOK
		for i := 0; i < len(publications) && result == statusOK; i++ {
			_, result = ask(s, Publish, publications[i])
		}
		purego.SyscallN(done, uintptr(result), data)
	}()
	return statusOK
}

func (s *server) lookup(p *cProc, keys **byte, infos *cInfo, count, done, data uintptr) status {
	directives, names := unsafe.Slice(infos, count), texts(keys)
	query := NameQuery{By: s.rankID(p)}
	if wait := find(directives, "pmix.wait"); wait != nil { // a bool, or a number of names
		query.Wait = wait.kind != typeBool || uint8(wait.data[0]) != 0
	}
	if seconds := find(directives, "pmix.timeout"); seconds != nil {
		query.Timeout = time.Duration(max(int32(seconds.data[0]), 0)) * time.Second
	}
	go func() {
		a := new(arena)
		found, result := s.findAll(a, query, names)
		purego.SyscallN(done, uintptr(result), uintptr(unsafe.Pointer(unsafe.SliceData(found))), uintptr(len(found)), data)
		runtime.KeepAlive(a)
	}()
	return statusOK
}

// findAll succeeds if any of the names is found.
func (s *server) findAll(a *arena, query NameQuery, names []string) (found []cPublished, _ status) {
	for _, query.Name = range names {
		switch publication, result := ask(s, Lookup, query); {
		case result == statusNotFound && query.Wait:
			return nil, statusTimeout
		case result == statusOK:
			value := a.bytes(publication.Value.Data)
			if publication.Value.Type == proc.TypeString {
				value = a.text(string(publication.Value.Data))
			}
			found = append(found, cPublished{s.proc(publication.By), info(query.Name, value).key, value})
		case result != statusNotFound:
			return nil, result
		}
	}
	if found == nil {
		return nil, statusNotFound
	}
	return found, statusOK
}

func (s *server) unpublish(p *cProc, keys **byte, _, _, done, data uintptr) status {
	by, names := s.rankID(p), texts(keys)
	if names == nil { // all that the rank has published
		return statusUnsupported
	}
	go func() {
		result := statusOK
		for i := 0; i < len(names) && result == statusOK; i++ {
			_, result = ask(s, Unpublish, NameQuery{By: by, Name: names[i]})
		}
		purego.SyscallN(done, uintptr(result), data)
	}()
	return statusOK
}
