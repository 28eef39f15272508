package clusterdir

// Cut is a link that a chaos test has broken, one way, between two nodes by name.
type Cut struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// cutList lasts for one launch, so that a forgotten test cannot keep a cluster from starting.
type cutList struct {
	Launch uint64 `json:"launch"`
	Cuts   []Cut  `json:"cuts"`
}

// Cuts returns a launch's broken links. They are in a file so that they outlast daemons.
func (d Dir) Cuts(launch uint64) []Cut {
	var list cutList
	if readJSON(d.Path("cuts.json"), &list) != nil || list.Launch != launch {
		return nil
	}
	return list.Cuts
}

// SaveCuts replaces them.
func (d Dir) SaveCuts(launch uint64, cuts []Cut) error {
	return writeJSON(d.Path("cuts.json"), cutList{launch, cuts}, volatile)
}
