package pmi

import "strings"

// nameService carries out publish_name, unpublish_name or lookup_name.
func (s *session) nameService(r request) error {
	verb := strings.TrimSuffix(string(r.command), "_name")
	// Spaces are not escaped, so the name runs up to the next field.
	name, port, hasPort := strings.Cut(string(r.service), " port=")
	switch reply := verb + "_result"; {
	case name == "" || verb == "publish" && !hasPort:
		return s.refuse(reply, "the service or its port is missing")
	case verb == "publish":
		return s.conclude(reply, s.rank.Publish(name, port))
	case verb == "unpublish":
		return s.conclude(reply, s.rank.Unpublish(name))
	}
	port, err := s.rank.Lookup(name)
	switch {
	case err != nil:
		return s.refuse("lookup_result", err.Error())
	case len(port) > maxValue || strings.ContainsAny(port, "\n\x00"):
		return s.refuse("lookup_result", "the port does not fit the protocol")
	}
	return s.reply("cmd=lookup_result rc=0 port=", port)
}
