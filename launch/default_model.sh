#!/usr/bin/env bash
# Trains the bundled model, into WORK/default.safetensors. Run it again to resume.
#   launch/default_model.sh DATA WORK
# DATA holds the data set folders wingspan, montgomery and shenzhen. Only the first has hearts, so
# a first model labels the hearts of the others' training films, and a second goes on from it.
set -euo pipefail

data=$1 work=$2
train=(jcxr train --structures "left_lung,right_lung,heart")

"${train[@]}" --config default --data "$data"/{wingspan,montgomery,shenzhen} \
  --workdir "$work/teacher" --config.train.steps=8000 \
  --config.augment.decoys=0 --config.predict.average_shifts=true

for name in wingspan montgomery shenzhen; do
  jcxr predict "$data/$name/images" --model "$work/teacher" --out "$work/predicted/$name"
  [ -d "$work/$name" ] ||
    python "$(dirname "$0")/relabel.py" "$data/$name" "$work/predicted/$name" "$work/$name"
done

train+=(--data "$work"/{wingspan,montgomery,shenzhen} --config.train.validation_films=0)
"${train[@]}" --config default --init "$work/teacher" --workdir "$work/student" \
  --config.train.steps=26000 --config.optimiser.learning_rate=0.004
"${train[@]}" --config default:finish --init "$work/student" --workdir "$work/finished"
jcxr export "$work/finished" "$work/default.safetensors"
