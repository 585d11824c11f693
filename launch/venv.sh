#!/usr/bin/env bash
# Runs a command in this checkout's own environment, which it first makes or updates if it must.
#   launch/venv.sh python -m jcxr.main --config configs/xraynet.py
# PYTHON chooses the interpreter, by default that of .python-version, and JCXR_VENV the folder.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${JCXR_VENV:-$root/.venv}

if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
  echo "Installing jcxr into $venv" >&2
  "$venv/bin/python" -m pip --version &>/dev/null ||
    "${PYTHON:-python$(<"$root/.python-version")}" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --editable "${root}[test]" >&2
  cp "$root/pyproject.toml" "$venv/installed.toml"
fi

PATH="$venv/bin:$PATH" exec "$@"
