package web

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/transport"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       json.RawMessage
	Items      *schema
	Required   []string
	Properties map[string]schema
}

type document struct {
	Paths map[string]struct {
		Get struct {
			Parameters []schema
			Responses  map[string]struct {
				Content map[string]struct{ Schema schema }
			}
		}
	}
	Components struct{ Schemas map[string]schema }
}

// filled returns a value with every field set, so that none is omitted.
func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.String:
		v.SetString("text")
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(0.5)
	}
}

func pageOf[Query, T any](context.Context, Query) (api.Page[T], error) {
	return api.Page[T]{Items: []T{filled[T]()}}, nil
}

func TestTheOpenAPIFileMatchesTheHandlers(t *testing.T) {
	var doc document
	if err := json.Unmarshal(openAPI, &doc); err != nil {
		t.Fatal(err)
	}
	queries := api.Queries{
		Status: func(context.Context, transport.None) (api.Status, error) { return filled[api.Status](), nil },
		Nodes:  func(context.Context, transport.None) ([]api.Node, error) { return []api.Node{filled[api.Node]()}, nil },
		Jobs:   pageOf[api.JobQuery, api.Job], Processes: pageOf[api.ProcessQuery, api.Process], Events: pageOf[api.EventQuery, api.Event],
	}
	served := []string{"/metrics"} // which the daemon adds
	for _, rt := range routes(queries) {
		served = append(served, rt.path)
		operation := doc.Paths[rt.path].Get
		var params []string
		for _, param := range operation.Parameters {
			if name := path.Base(param.Ref); !strings.Contains(rt.path, "{"+name+"}") {
				params = append(params, name)
			}
		}
		same(t, rt.path+" parameters", params, rt.params)
		answer := httptest.NewRecorder()
		API(queries).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, strings.NewReplacer("{job}", "1", "{rank}", "0").Replace(rt.path), nil))
		doc.check(t, rt.path, operation.Responses["200"].Content["application/json"].Schema, answer.Body.Bytes())
	}
	same(t, "paths", slices.Collect(maps.Keys(doc.Paths)), served)
}

func same(t *testing.T, what string, documented, served []string) {
	t.Helper()
	if a, b := fmt.Sprint(slices.Sorted(slices.Values(documented))), fmt.Sprint(slices.Sorted(slices.Values(served))); a != b {
		t.Errorf("%s: documented as %s, but served as %s", what, a, b)
	}
}

func (d *document) check(t *testing.T, where string, s schema, value json.RawMessage) {
	if s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	kind := map[byte]string{'{': "object", '[': "array", '"': "string", 't': "boolean", 'f': "boolean", 'n': "null"}[value[0]]
	if kind == "" {
		kind = map[bool]string{false: "integer", true: "number"}[slices.Contains(value, '.')]
	}
	if !strings.Contains(string(s.Type), kind) {
		t.Errorf("%s: documented as %s, but served as %s", where, s.Type, value)
	}
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	if s.Items != nil && json.Unmarshal(value, &items) == nil {
		d.check(t, where+"[0]", *s.Items, items[0])
	} else if s.Properties != nil && json.Unmarshal(value, &fields) == nil {
		same(t, where+" fields", slices.Collect(maps.Keys(s.Properties)), slices.Collect(maps.Keys(fields)))
		for name, field := range fields {
			d.check(t, where+"."+name, s.Properties[name], field)
		}
	}
}
