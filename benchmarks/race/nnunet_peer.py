"""Runs nnU-Net's own 2D configuration for a few steps. It takes `torch_peer.py`'s arguments.

Its schedule is 250,000 steps, which on two cores would take weeks.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

NAME = "Dataset001_Race"


def convert(course: dict[str, Any], raw: Path) -> None:
    """Writes the training films in nnU-Net's layout."""
    for folder in ("imagesTr", "labelsTr"):
        (raw / folder).mkdir(parents=True)
    for index, film in enumerate(course["train"]):
        image = Image.open(film["image"]).convert("L")
        image.save(raw / "imagesTr" / f"{index}_0000.png", compress_level=1)
        labels = np.zeros(image.size[::-1], np.uint8)
        for label, name in enumerate(course["structures"], 1):
            labels[np.asarray(Image.open(film["masks"][name]).convert("L")) > 127] = label
        Image.fromarray(labels).save(raw / "labelsTr" / f"{index}.png")
    about = {
        "channel_names": {"0": "xray"},
        "labels": {name: i for i, name in enumerate(["background", *course["structures"]])},
        "numTraining": len(course["train"]),
        "file_ending": ".png",
    }
    (raw / "dataset.json").write_text(json.dumps(about))


def train(steps: int, device: torch.device) -> str:
    """Plans, preprocesses and trains, and returns the model's folder."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.run.run_training import get_trainer_from_args

    planning.extract_fingerprints([1], num_processes=2)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=["2d"], num_processes=[2])
    trainer = get_trainer_from_args(NAME, "2d", "all", device=device)
    trainer.num_epochs, trainer.num_iterations_per_epoch = 1, steps
    trainer.num_val_iterations_per_epoch = 1
    trainer.run_training()
    return trainer.output_folder_base


def predict(model: str, course: dict[str, Any], out: Path, device: torch.device) -> None:
    """Writes the masks of the films to be scored into `out/masks`."""
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(use_mirroring=False, device=device, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(model, ["all"])
    for film in course["scored"]:
        image = np.asarray(Image.open(film["image"]).convert("L"), np.float32)[None, None]
        labels = predictor.predict_single_npy_array(image, {"spacing": (999, 1, 1)})[0]
        for label, name in enumerate(course["structures"], 1):
            path = out / "masks" / name / f"{film['id']}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(labels == label).save(path, compress_level=1)


def main() -> None:
    """Trains nnU-Net, and predicts the films to be scored."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("course", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    course = json.loads(args.course.read_text())
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(args.out / name)
    torch.manual_seed(args.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    convert(course, args.out / "raw" / NAME)
    predict(train(args.steps, device), course, args.out, device)


if __name__ == "__main__":
    main()
