package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

// Recover brings a cluster back whose voters are mostly gone for good. It stops
// the daemons that are left, and starts a new epoch from the most advanced copy
// of the state: on their nodes, unless the request names others.
func Recover(ctx context.Context, dir clusterdir.Dir, request Request) (Launched, error) {
	secret, err := dir.Secret()
	if err != nil {
		return Launched{}, fmt.Errorf("%w in %s: %w", connect.ErrNoCluster, dir, err)
	}
	settings, err := dir.Settings()
	if err != nil {
		return Launched{}, err
	}
	r := &recovery{epoch: settings.Epoch, dialer: transport.NewDialer(transport.TCP{}, secret, 0)}
	if err := r.survey(ctx, dir.Contacts()); err != nil {
		return Launched{}, err
	}
	listed := len(r.survivors)
	if err := r.survey(ctx, r.unlisted(dir)); err != nil {
		return Launched{}, err
	}
	if settings.Launch == 0 {
		return Launched{}, errors.New("this directory holds only a copy of the secret; recover from the one that the cluster was started in")
	}
	// A replica's copy ends with its daemon. So none is stopped for a request that
	// will be refused, nor before the best copy would outlast a failure of this command.
	request.recovery, request.MinNodes = r, cmp.Or(request.MinNodes, 1)
	if err := request.apply(ctx, &settings); err != nil {
		return Launched{}, err
	}
	if err := r.rescue(dir); err != nil {
		return Launched{}, fmt.Errorf("save %s: %w", r.source, err)
	}
	if _, err := Down(ctx, dir); err != nil {
		return Launched{}, err
	}
	var stopping sync.WaitGroup
	for _, contact := range r.survivors[listed:] {
		stopping.Go(func() { tellStop(ctx, r.dialer, contact, api.Stop) })
	}
	stopping.Wait()
	return Up(ctx, dir, request)
}

// recovery is what the surviving daemons of an epoch had.
type recovery struct {
	heritage
	epoch     uint64
	dialer    *transport.Dialer
	survivors []clusterdir.Contact
}

// survey adds those that answer to the survivors, and fetches the best of their copies if it is the best yet.
func (r *recovery) survey(ctx context.Context, contacts []clusterdir.Contact) error {
	statuses := make([]*api.Status, len(contacts))
	var asking sync.WaitGroup
	for i, contact := range contacts {
		asking.Go(func() { statuses[i] = r.ask(ctx, contact) })
	}
	asking.Wait()
	best := -1
	for i, status := range statuses {
		switch {
		case status == nil:
			continue
		case !status.Stale:
			return fmt.Errorf("the cluster has a head, %s, so there is nothing to recover", status.Head)
		case best < 0 || status.Index > statuses[best].Index:
			best = i
		}
		r.survivors = append(r.survivors, contacts[i])
	}
	if best < 0 || r.state != nil && statuses[best].Index <= r.state.Index {
		return ctx.Err()
	}
	link, err := connect.DialChannel(ctx, r.dialer, contacts[best], transport.Snapshot)
	if err != nil {
		return err
	}
	state, err := store.ReceiveSnapshot(ctx, link)
	if err == nil {
		r.offer(state, "the copy on "+contacts[best].Name)
	}
	return err
}

// ask returns nil for a daemon that does not answer, or whose history an earlier recovery gave up.
func (r *recovery) ask(ctx context.Context, contact clusterdir.Contact) *api.Status {
	link, err := connect.Dial(ctx, r.dialer, contact)
	if err != nil {
		return nil
	}
	conn := link.Calls(5 * time.Second)
	defer conn.Close()
	status, err := api.GetStatus.Call(ctx, conn, transport.None{})
	if err != nil || link.Welcome.Epoch < r.epoch {
		return nil
	}
	return &status
}

// unlisted returns the nodes that only the state can lead to: those with a
// directory of their own, which this one lacks or has at an earlier daemon's port.
func (r *recovery) unlisted(dir clusterdir.Dir) (contacts []clusterdir.Contact) {
	state := r.state
	if state == nil {
		checkpoint, _ := dir.LastCheckpoint(r.epoch)
		if state, _ = store.LoadCheckpoint(checkpoint); state == nil { // gather says what is wrong with it
			return nil
		}
	}
	for node := range state.Nodes() {
		if !node.Shared && node.State.Present() && !slices.ContainsFunc(r.survivors, func(c clusterdir.Contact) bool { return c.Name == node.Name }) {
			contacts = append(contacts, clusterdir.Contact{Name: node.Name, Member: node.Member, Addr: node.Addr, Others: node.Others})
		}
	}
	return contacts
}

// rescue puts the best copy in the directory, unless an earlier attempt left a better one.
func (r *recovery) rescue(dir clusterdir.Dir) error {
	if earlier, _ := loadSnapshot(dir.RescuedFile(r.epoch)); r.state == nil || !store.Later(r.state, earlier) {
		return nil
	}
	return dir.SaveRescued(r.epoch, r.state.Save)
}

// oust adds to the settings where the last epoch's voters listened, and the standbys
// that may have become voters, but for those that will see the directory's mark.
func oust(state *fsm.State, settings *clusterdir.Settings) {
	if settings.Ousted == nil {
		settings.Ousted = map[string]int64{}
	}
	for _, member := range slices.Concat(state.Voters, state.Standbys) {
		if node := state.Member(member); node != nil && (!node.Shared || settings.Place(node.Name) < 0) {
			for _, addr := range append([]string{node.Addr}, node.Others...) {
				settings.Ousted[addr] = time.Now().Unix()
			}
		}
	}
}

// forgetOusted drops the addresses that no head would call on any more.
func forgetOusted(settings *clusterdir.Settings) {
	maps.DeleteFunc(settings.Ousted, func(_ string, since int64) bool { return time.Since(time.Unix(since, 0)) >= clusterdir.OustFor })
}

// nodes narrows the last nodes to the survivors, with this host if none of them could read the seed.
func (r *recovery) nodes(last []clusterdir.NodePlan) []clusterdir.NodePlan {
	if len(r.survivors) == 0 {
		return last
	}
	shared := false
	plans := slices.DeleteFunc(slices.Clone(last), func(p clusterdir.NodePlan) bool {
		i := slices.IndexFunc(r.survivors, func(c clusterdir.Contact) bool { return c.Name == p.Name })
		shared = shared || i >= 0 && r.survivors[i].Shared
		return i < 0
	})
	if !shared && !slices.ContainsFunc(plans, func(p clusterdir.NodePlan) bool { return p.Name == hostname() }) {
		plans = append(plans, clusterdir.NodePlan{Name: hostname(), Here: true})
	}
	return plans
}
