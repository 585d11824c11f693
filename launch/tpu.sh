#!/usr/bin/env bash
# Installs this checkout on every worker of a Cloud TPU VM, and trains on all its chips.
#   launch/tpu.sh NAME ZONE --config xraynet --data /mnt/films --workdir /mnt/runs/first
# The words after ZONE are those of `jcxr train`, and their paths are the workers'. Keep the run
# folder on storage that outlives the VM. After a preemption, the same command resumes.
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 NAME ZONE --config NAME [FLAGS...]" >&2
  exit 2
fi
name=$1 zone=$2
shift 2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar -czf "$scratch/jcxr.tar.gz" -C "$(dirname "$0")/.." --exclude=__pycache__ \
  pyproject.toml README.md LICENSE jcxr configs

tpu_vm() { gcloud compute tpus tpu-vm "$@" --zone="$zone" --worker=all; }

tpu_vm scp "$scratch/jcxr.tar.gz" "$name:jcxr.tar.gz"
# The VM's own Python may be older than 3.14, so uv fetches one. uv gets a folder of its own, since
# Ubuntu 24.04 refuses `pip install --user`, and its venv module needs a further package.
tpu_vm ssh "$name" --command='set -e
  rm -rf jcxr-source && mkdir jcxr-source && tar -xzf jcxr.tar.gz -C jcxr-source
  python3 -m pip install --quiet --upgrade --target jcxr-uv uv
  jcxr-uv/bin/uv venv --quiet --allow-existing --python 3.14 jcxr-venv
  jcxr-uv/bin/uv pip install --quiet --python jcxr-venv --reinstall-package jcxr "./jcxr-source[tpu]"'
tpu_vm ssh "$name" --command="JCXR_COORDINATOR=tpu jcxr-venv/bin/jcxr train $(printf '%q ' "$@")"
