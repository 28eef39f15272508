/* Prints as JSON what PMIx tells a rank about itself, and then waits for the file $RELEASE. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pmix_proc_t self;

/* get returns NULL for a key that the rank was not given. With app >= 0 it asks about that program. */
static pmix_value_t *get(pmix_rank_t rank, const char *key, int app) {
    pmix_proc_t whom = self;
    pmix_info_t how[3] = {0};
    pmix_value_t *value;
    bool yes = true;
    whom.rank = rank;
    PMIx_Info_load(&how[0], PMIX_OPTIONAL, &yes, PMIX_BOOL);
    PMIx_Info_load(&how[1], PMIX_APP_INFO, &yes, PMIX_BOOL);
    PMIx_Info_load(&how[2], PMIX_APPNUM, &app, PMIX_UINT32);
    return PMIx_Get(&whom, key, how, app < 0 ? 1 : 3, &value) == PMIX_SUCCESS ? value : NULL;
}

static void show(const char *name, pmix_value_t *value) {
    printf("\"%s\":", name);
    if (!value) printf("null,");
    else if (value->type == PMIX_STRING) printf("\"%s\",", value->data.string);
    else printf("%u,", value->type == PMIX_UINT16 ? value->data.uint16 : value->data.uint32);
}

static const char *truth(int bit) { return bit ? "true" : "false"; }

static void show_locality(pmix_rank_t peer) {
    pmix_value_t *ours = get(self.rank, PMIX_LOCALITY_STRING, -1), *theirs = get(peer, PMIX_LOCALITY_STRING, -1);
    pmix_locality_t shared = 0;
    if (ours && theirs) PMIx_Get_relative_locality(ours->data.string, theirs->data.string, &shared);
    if (peer == self.rank) shared = ~0;
    printf("{\"node\":%s,\"package\":%s,\"numa\":%s,\"core\":%s}",
           truth(!strcmp(get(peer, PMIX_HOSTNAME, -1)->data.string, get(self.rank, PMIX_HOSTNAME, -1)->data.string)),
           truth(shared & PMIX_LOCALITY_SHARE_PACKAGE), truth(shared & PMIX_LOCALITY_SHARE_NUMA), truth(shared & PMIX_LOCALITY_SHARE_CORE));
}

int main(void) {
    static const char *own[][2] = {
        {"node", PMIX_HOSTNAME}, {"pid", PMIX_PROC_PID}, {"scratch", PMIX_PROCDIR}, {"local_rank", PMIX_LOCAL_RANK},
        {"node_rank", PMIX_NODE_RANK}, {"numa_rank", "muster.numarank"}, {"package_rank", PMIX_PACKAGE_RANK},
        {"bound_to", PMIX_CPUSET}, {"app", PMIX_APPNUM}, {"restarts", PMIX_REINCARNATION},
    }, *job[][2] = {
        {"top_scratch", PMIX_TMPDIR}, {"job_scratch", PMIX_NSDIR}, {"local_size", PMIX_LOCAL_SIZE},
        {"size", PMIX_JOB_SIZE}, {"universe", PMIX_UNIV_SIZE},
    };
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) return 1;
    printf("{\"rank\":%u,", self.rank);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) show(own[i][0], get(self.rank, own[i][1], -1));
    for (size_t i = 0; i < sizeof job / sizeof *job; i++) show(job[i][0], get(PMIX_RANK_WILDCARD, job[i][1], -1));
    printf("\"local_peers\":[%s],\"programs\":[", get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, -1)->data.string);
    for (int app = 0; app < (int)get(PMIX_RANK_WILDCARD, PMIX_JOB_NUM_APPS, -1)->data.uint32; app++) {
        printf(app ? ",{" : "{");
        show("dir", get(PMIX_RANK_WILDCARD, PMIX_WDIR, app));
        show("size", get(PMIX_RANK_WILDCARD, PMIX_APP_SIZE, app));
        show("leader", get(PMIX_RANK_WILDCARD, PMIX_APPLDR, app));
        printf("\"command\":[\"%s\"]}", get(PMIX_RANK_WILDCARD, PMIX_APP_ARGV, app)->data.string);
    }
    printf("],\"locality\":[");
    for (pmix_rank_t peer = 0; peer < get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, -1)->data.uint32; peer++) {
        printf(peer ? "," : "");
        show_locality(peer);
    }
    printf("]}\n");
    fflush(stdout);
    while (access(getenv("RELEASE"), F_OK) != 0) usleep(10000);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
