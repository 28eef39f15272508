/* Uses each PMI-2 service through Slurm's client library. Rank 0 prints "ok size=N mapping=M".
 * It expects two ranks on each node. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(holds) if (!(holds)) return fprintf(stderr, "rank %d: not %s\n", rank, #holds), 1
#define CALL(call) MUST((call) == PMI2_SUCCESS)

int main(void) {
    int spawned, size, rank = -1, app, found, length, place, count;
    char job[256], key[64], mine[64], got[1024], left[64], right[64];
    CALL(PMI2_Init(&spawned, &size, &rank, &app));
    CALL(PMI2_Job_GetId(job, sizeof job));
    int next = (rank + 1) % size;

    sprintf(key, "key%d", rank);
    sprintf(mine, "%d; a=b;", rank);
    CALL(PMI2_KVS_Put(key, mine));
    if (rank == 0) CALL(PMI2_Nameserv_publish("service", NULL, "harbour"));
    CALL(PMI2_KVS_Fence());
    sprintf(key, "key%d", next);
    CALL(PMI2_KVS_Get(job, PMI2_ID_NULL, key, got, sizeof got, &length));
    MUST(atoi(got) == next && strstr(got, "; a=b;"));
    CALL(PMI2_Nameserv_lookup("service", NULL, got, sizeof got));
    MUST(strcmp(got, "harbour") == 0);

    if (rank % 2) CALL(PMI2_Info_PutNodeAttr("odd", mine));
    CALL(PMI2_Info_GetNodeAttr("odd", got, sizeof got, &found, 1));
    MUST(found && atoi(got) == (rank | 1));

    CALL(PMIX_Ring(mine, &place, &count, left, right, sizeof left));
    MUST(place == rank && count == size && atoi(right) == next && (atoi(left) + 1) % size == rank);

    CALL(PMI2_Info_GetJobAttr("PMI_process_mapping", got, sizeof got, &found));
    if (rank == 0 && found) printf("ok size=%d mapping=%s\n", size, got);
    CALL(PMI2_Finalize());
    return 0;
}
