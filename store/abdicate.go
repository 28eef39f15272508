package store

// Abdicate has another voter take over as head. It fails if none can.
func (o *Office) Abdicate() error {
	_, err := await(o.ctx, o.raft.LeadershipTransfer)
	return err
}
