#!/usr/bin/env bash
# Trains the bundled model, into WORK/default.safetensors. Run it again to resume.
#   launch/default_model.sh DATA WORK
# DATA holds the data set folders wingspan, montgomery and shenzhen. Only the first has hearts, so
# a first model teaches the hearts of the others' training films to a second, which goes on from it.
set -euo pipefail

data=$1 work=$2
train=(jcxr train --structures "left_lung,right_lung,heart")

"${train[@]}" --config default --data "$data"/{wingspan,montgomery,shenzhen} \
  --workdir "$work/teacher" --config.train.steps=8000 \
  --config.augment.decoys=0 --config.predict.average_shifts=true

# The teacher also replaces a mask that it finds far off, such as a lung that runs behind the heart.
train+=(--data "$data"/{wingspan,montgomery,shenzhen} --config.train.validation_films=0)
train+=(--config.teacher.model="$work/teacher" --config.teacher.min_agreement=0.9)
train+=(--config.train.unmasked_share=0.1)
"${train[@]}" --config default --init "$work/teacher" --workdir "$work/student" \
  --config.train.steps=26000 --config.optimiser.learning_rate=0.004
"${train[@]}" --config default:finish --init "$work/student" --workdir "$work/finished"
jcxr export "$work/finished" "$work/default.safetensors"
