#!/usr/bin/env bash
# Trains in N processes on this machine, which talk over loopback alone.
#   launch/local.sh 2 --config compact --data DIR --workdir RUN
# The words after N are those of `python -m jcxr.main`. Each process takes one GPU, or its share of
# the cores. PYTHON chooses the interpreter, and JCXR_PORT the coordinator's port.
set -uo pipefail

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 N --config NAME [FLAGS...], where N is the number of processes" >&2
  exit 2
fi
export JCXR_PROCESSES=$1
shift

python=${PYTHON:-python3}
free_port='import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
port=${JCXR_PORT:-$("$python" -c "$free_port")} || exit
export JCXR_COORDINATOR=127.0.0.1:$port
if [[ ${XLA_FLAGS:-} != *host_platform_device_count* ]]; then
  share=$(($(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) / JCXR_PROCESSES))
  export JAX_NUM_CPU_DEVICES=${JAX_NUM_CPU_DEVICES:-$((share > 0 ? share : 1))}
fi
ulimit -c 0 # JAX aborts a process that has lost another, and a core dump is of no use then.

pids=()
for ((index = 0; index < JCXR_PROCESSES; index++)); do
  JCXR_PROCESS=$index JAX_LOCAL_DEVICE_IDS=$index "$python" -m jcxr.main "$@" &
  pids+=($!)
done

# shellcheck disable=SC2046 # Each job's number is a word.
pass_on() { kill -s "$1" $(jobs -pr) 2>/dev/null; }
trap 'pass_on INT' INT
trap 'pass_on TERM' TERM HUP

# They end together, or one has died: then the rest get a few seconds to say so, and no more.
status=0 deadline=
while running=$(jobs -pr | wc -l) && ((running)); do
  ((running == JCXR_PROCESSES)) || : "${deadline:=$((SECONDS + 10))}"
  [[ -n $deadline ]] && ((SECONDS > deadline)) && pass_on KILL
  sleep 0.1
done
for pid in "${pids[@]}"; do
  wait "$pid"
  own=$?
  ((status == 143 || own == 0)) || status=$((own == 143 || status == 0 ? own : status))
done
exit "$status"
