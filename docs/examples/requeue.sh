#!/usr/bin/env bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
# sbatch requeue.sh python train.py
# Submits the job again without a host that failed it, three times at most.

trace=lockstep-traces/$SLURM_JOB_ID
srun lockstep run --trace-dir "$trace" --stall-after 10m --on-fault abort -- "$@" && exit
status=$?

hosts=$(lockstep analyze --format hosts "$trace")
if [[ -n $hosts ]] && ((${RETRIES:-0} < 3)); then
  export EXCLUDED=${EXCLUDED:+$EXCLUDED,}$hosts RETRIES=$((${RETRIES:-0} + 1))
  sbatch --exclude="$EXCLUDED" "$0" "$@"
fi
exit "$status"
