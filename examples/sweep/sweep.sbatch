#!/bin/bash
#SBATCH --job-name=sweep
#SBATCH --nodes=3
#SBATCH --time=00:10:00
#SBATCH --no-kill
#
# Runs ./throw for each row of cases.csv on every node of the allocation.
# --no-kill has Slurm keep the job when a node fails, so that Muster can run
# that node's tasks elsewhere.
#
# If the time runs out, submit it again: the directory `campaign` remembers what
# the farm of this name has done. Arguments go to `muster farm`.
set -euo pipefail

muster farm --dir campaign --name sweep --csv cases.csv --output 'results/{id}.csv' --retries 1 "$@" \
	-- ./throw '{speed}' '{angle}' '{drag}'

{
	echo speed,angle,drag,distance
	cat results/*.csv
} >distances.csv
