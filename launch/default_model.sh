#!/usr/bin/env bash
# Trains the bundled model, into WORK/default.safetensors. Run it again to resume.
#   launch/default_model.sh DATA WORK
# DATA holds the eight data set folders that docs/model-card.md lists. Two unlike teachers learn from
# the masks that there are. Their mean then draws all the others, for the first to go on from.
set -euo pipefail

data=$1 work=$2 root=$(dirname "$0")/..

python "$root/launch/default_data.py" "$data" "$work/data" \
  "$root"/annotations/{nih_clavicles,hard_outlines}.json

train() {
  [ -e "$work/$1/report.html" ] || jcxr train --data "$work"/data/* --workdir "$work/$1" "${@:2}"
}

train compact --config default:bundled --config.train.steps=4000
train dinov2 --config default:teacher --config.train.steps=1500
[ -e "$work/teachers" ] || jcxr ensemble "$work"/{compact,dinov2} --out "$work/teachers"

# The teachers also replace a mask that they find far off, such as a heart swapped with a lung.
train student --config default:bundled --init "$work/compact" --config.seed=1 \
  --config.teacher.model="$work/teachers" --config.teacher.min_agreement=0.5 \
  --config.train.unmasked_share=0.25 --config.train.steps=16000 \
  --config.optimiser.learning_rate=0.004
jcxr export "$work/student" "$work/default.safetensors"
