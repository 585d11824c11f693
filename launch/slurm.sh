#!/usr/bin/env bash
# A Slurm job for any jcxr command. Give sbatch your partition, time, cores and GPUs.
#   sbatch             launch/slurm.sh train ARGS...     one node
#   sbatch --nodes=4   launch/slurm.sh train ARGS...     one run on four nodes; also evaluate
#   sbatch --array=0-9 launch/slurm.sh study ARGS...     a member in each task
#   sbatch --array=0-7 launch/slurm.sh predict ARGS...   a shard in each task
# It saves and requeues itself two minutes before its time is up, up to JCXR_REQUEUES times (100).
# To run some shards again, list them in --array and set JCXR_SHARDS to the number of all.
#
#SBATCH --job-name=jcxr
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --signal=TERM@120
#SBATCH --open-mode=append
set -uo pipefail

job=${SLURM_JOB_ID:?Submit this script with sbatch.}
words=("$@")

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  task=$SLURM_ARRAY_TASK_ID
  job=${SLURM_ARRAY_JOB_ID}_$task # The plain number may stand for the whole array.
  case ${1:-} in
    study) words+=("--member=$task") ;;
    predict)
      [[ -n ${JCXR_SHARDS:-} ]] || task=$((task - ${SLURM_ARRAY_TASK_MIN:?}))
      words+=("--shard=$task/${JCXR_SHARDS:-$SLURM_ARRAY_TASK_COUNT}")
      ;;
    *)
      echo "A job array runs study or predict, not '${1:-}'. Leave out --array." >&2
      exit 2
      ;;
  esac
fi

# Some releases of Slurm leave SLURM_NTASKS unset unless the job gives --ntasks.
processes=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * ${SLURM_NTASKS_PER_NODE:-1}))}
if ((processes > 1)); then
  first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
  address=$(scontrol show node "$first" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
  export JCXR_COORDINATOR=$address:${JCXR_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
  export JCXR_PROCESSES=$processes
fi

# This shell gets SIGTERM only if Slurm is ending the job, and then Slurm decides on a requeue.
ending=
trap 'ending=yes' TERM
ulimit -c 0 # JAX aborts a process that has lost another, and a core dump is of no use then.
# shellcheck disable=SC2016 # Each task expands these for itself.
srun --ntasks="$processes" ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  --kill-on-bad-exit=0 --wait=45 \
  bash -c 'JCXR_PROCESS=$SLURM_PROCID exec jcxr "$@"' jcxr "${words[@]}"
status=$?

if [[ $status == 143 && -z $ending ]] && ((${SLURM_RESTART_COUNT:-0} < ${JCXR_REQUEUES:-100})); then
  scontrol requeue "$job"
fi
exit "$status"
