package boot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
)

// ErrStopped means that the launch which a node was started for is already over.
var ErrStopped = errors.New("the cluster was stopped before this node had started")

// SettingsForLaunch returns the settings for a node that Up started.
func SettingsForLaunch(dir clusterdir.Dir, launch uint64) (clusterdir.Settings, error) {
	settings, err := dir.Settings()
	if err == nil && (dir.StoppedLaunch() >= launch || settings.Launch != launch) {
		err = ErrStopped
	}
	return settings, err
}

// SettingsByHand returns the settings for a node that its user started. Unless
// the node is joining others, it founds a cluster if the directory holds none,
// and resumes one that was stopped.
func SettingsByHand(dir clusterdir.Dir, name string, joining bool, nodeTimeout time.Duration) (settings clusterdir.Settings, err error) {
	if _, err := dir.Secret(); joining && errors.Is(err, fs.ErrNotExist) {
		return settings, fmt.Errorf("joining needs the cluster's secret: use its directory, or copy the file \"secret\" from there into %s", dir)
	}
	lock, err := dir.Lock(formTime)
	if err != nil {
		return settings, err
	}
	defer lock.Close()
	if settings, err = dir.Settings(); err != nil || settings.Launch > dir.StoppedLaunch() {
		return settings, err
	}
	if joining && settings.Launch == 0 {
		settings.NodeTimeout = cmp.Or(nodeTimeout, settings.NodeTimeout)
		return settings, nil
	}
	if settings, err = dir.BeginLaunch(name); err != nil {
		return settings, err
	}
	settings.NodeTimeout, settings.Transient, settings.Temporary = cmp.Or(nodeTimeout, settings.NodeTimeout), false, false
	return settings, dir.SaveSettings(settings)
}
