#!/usr/bin/env bash
# Trains the bundled model, into WORK/default.safetensors. Run it again to resume.
#   launch/default_model.sh DATA WORK
# DATA holds the data set folders wingspan, montgomery and shenzhen. Only the first has hearts, so
# a first model labels the hearts of the others' training films, and a second goes on from it.
set -euo pipefail

data=$1 work=$2
train=(jcxr train --config default --structures "left_lung,right_lung,heart")

"${train[@]}" --data "$data"/{wingspan,montgomery,shenzhen} --workdir "$work/teacher" \
  --config.train.steps=8000 --config.augment.decoys=0

for name in montgomery shenzhen; do
  jcxr predict "$data/$name/images" --model "$work/teacher" --out "$work/predicted/$name"
  mkdir -p "$work/$name/masks/heart"
  cp -RL --no-preserve=mode "$data/$name"/{images,masks,cases.csv} "$work/$name"
  python - "$work/predicted/$name" "$work/$name" <<'PYTHON'
import csv, pathlib, shutil, sys

predicted, dataset = map(pathlib.Path, sys.argv[1:])
splits = {row["id"]: row["split"] for row in csv.DictReader((dataset / "cases.csv").open())}
for row in csv.DictReader((predicted / "results.csv").open()):
    if splits[row["id"]] == "train" and row["ctr"] and float(row["quality"]) >= 0.9:
        shutil.copy(predicted / "masks/heart" / f"{row['id']}.png", dataset / "masks/heart")
PYTHON
done

"${train[@]}" --data "$data/wingspan" "$work"/{montgomery,shenzhen} --workdir "$work/student" \
  --init "$work/teacher" --config.train.steps=28000 --config.seed=1
jcxr export "$work/student" "$work/default.safetensors"
