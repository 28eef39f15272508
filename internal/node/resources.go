package node

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Memory returns the bytes that this node's tasks may share: what Slurm gave
// it, else the host's.
func Memory() int64 {
	mib := func(name string) int64 {
		n, _ := strconv.ParseInt(os.Getenv(name), 10, 64)
		return n
	}
	if given := cmp.Or(mib("SLURM_MEM_PER_NODE"), mib("SLURM_MEM_PER_CPU")*mib("SLURM_CPUS_ON_NODE")); given > 0 {
		return given << 20
	}
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // cannot fail with a valid buffer
	return int64(info.Totalram) * int64(info.Unit)
}

// GPUs returns the devices that this node's environment names.
func GPUs() []string {
	list := cmp.Or(os.Getenv("CUDA_VISIBLE_DEVICES"), os.Getenv("ROCR_VISIBLE_DEVICES"))
	return slices.DeleteFunc(strings.Split(strings.ReplaceAll(list, " ", ""), ","), func(device string) bool {
		return device == "" || device == "-1" || device == "NoDevFiles" // the ways to say none
	})
}
