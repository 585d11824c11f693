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
  [ -e "$work/$1/report.html" ] || jcxr train --workdir "$work/$1" "${@:2}"
}
sets=("$work"/data/*)

train compact --config default:bundled --data "${sets[@]}" --config.train.steps=4000
train dinov2 --config default:teacher --data "${sets[@]}" --config.train.steps=1500
[ -e "$work/teachers" ] || jcxr ensemble "$work"/{compact,dinov2} --out "$work/teachers"

# The teachers are poor at clavicles, so the outlined ones are shown more often, as a set of their own.
[ -e "$work/clavicles" ] ||
  jcxr import coco "$root/annotations/nih_clavicles.json" "$work/clavicles" --images "$data/nih/images"

# The teachers also replace a mask that they find far off, such as a heart swapped with a lung.
train student --config default:bundled --data "${sets[@]}" "$work/clavicles" --init "$work/compact" \
  --config.teacher.model="$work/teachers" --config.teacher.min_agreement=0.5 \
  --config.teacher.structures=lungs,lungs_with_heart,heart --config.train.unmasked_share=0.2 \
  --config.train.steps=20000 --config.optimiser.learning_rate=0.004 --config.seed=1

# Two gentle stages learn from the outlined films alone, and also hide what lies round the chest.
gentle=(
  --config default:bundled --config.augment.shutter=0.15 --config.augment.disease=0.15
  --config.augment.clutter=0.2 --config.augment.degrees=7 --config.augment.shift=0.06
  --config.augment.zoom=0.12 --config.augment.aspect=0.05 --config.augment.elastic=0.015
  --config.train.head_weight=0.2 --config.train.max_repeats=8 --config.train.steps=3000
  --config.optimiser.learning_rate=0.0012
)
train finished "${gentle[@]}" --data "${sets[@]}" "$work/clavicles" --init "$work/student" --config.seed=2

# The second shows the most exact outlines three times as often.
for name in {wingspan,montgomery}-{2,3}; do
  [ -e "$work/repeats/$name" ] ||
    python "$root/launch/repeat_data.py" "$work/data/${name%-*}" "$work/repeats/$name"
done
train exact "${gentle[@]}" --data "${sets[@]}" "$work/clavicles" "$work"/repeats/* \
  --init "$work/finished" --config.seed=3
jcxr export "$work/exact" "$work/default.safetensors"
