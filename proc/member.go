package proc

// MemberID identifies a node's stored data. It is created with that data, so
// a node that returns wiped has the same name and vpid but is a new member.
type MemberID string
