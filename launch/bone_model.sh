#!/usr/bin/env bash
# Trains the bundled bone suppression model, into WORK/bones.safetensors. Run it again to resume.
#   launch/bone_model.sh FILMS WORK
# FILMS is a data set folder. Its targets keep their own ribs, and so teach the network to leave
# real ribs alone. That is why the last steps are on phantoms only.
set -euo pipefail

films=$1 work=$2
train=(jcxr train --config bone_suppression)

[ -d "$work/phantoms" ] || jcxr phantoms "$work/phantoms" --count 300 --lesions
[ -d "$work/ribs" ] || jcxr phantoms "$work/ribs" --ribs-on "$films"
"${train[@]}" --data "$work"/{phantoms,ribs} --workdir "$work/both" --config.train.steps=1500
"${train[@]}" --data "$work/phantoms" --init "$work/both" --workdir "$work/finished" \
  --config.train.steps=400
jcxr export "$work/finished" "$work/bones.safetensors"
