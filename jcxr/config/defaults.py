"""Every key that a config has. docs/training.md explains them."""

from ml_collections import ConfigDict


def defaults() -> ConfigDict:
    """Returns a config that lacks only `model`: the network's `name`, and its options."""
    return ConfigDict(
        {
            "seed": 0,
            "model": {"name": ""},
            "encoder_weights": "imagenet",
            "structures": "",
            "kinds": "",
            "heads": "",
            "teacher": {"model": "", "rounds": 0, "min_agreement": 0.0},
            "lung_model": "",
            "bone_model": "bones",
            "data": {
                "size": 160,
                "clip_percent": 0.5,
                "trim_borders": False,
                "steps": "none",
                "margin": 0.08,
                "square": False,
            },
            "augment": {
                "name": "random",
                "degrees": 10.0,
                "shift": 0.08,
                "zoom": 0.15,
                "aspect": 0.06,
                "elastic": 0.04,
                "flip": 0.0,
                "gamma": 0.4,
                "contrast": 0.2,
                "brightness": 0.1,
                "shading": 0.12,
                "noise": 0.02,
                "clutter": 0.0,
                "decoys": 0.0,
                "unmasked_factor": 1.0,
            },
            "loss": "sigmoid_dice_width",
            "optimiser": {
                "name": "adam",
                "learning_rate": 0.003,
                "encoder_factor": 1.0,
                "schedule": "warmup_cosine",
                "epsilon": 1e-6,
                "weight_decay": 0.05,
                "clip_norm": 6.0,
            },
            "train": {
                "steps": 0,
                "epochs": 0,
                "batch_size": 4,
                "accumulate": 1,
                "max_repeats": 4,
                "unmasked_share": 0.5,
                "edge_weight": 0.0,
                "head_weight": 0.1,
                "prior": 0.0,
                "patience": 0,
                "precision": "auto",
                "validate_every": 0,
                "validation_films": 500,
                "log_every": 10,
                "checkpoint_seconds": 120.0,
                "profile_steps": 0,
            },
            "predict": {
                "average_shifts": True,
                "average_flips": False,
                "remove_specks": True,
                "shape_model": False,
                "opening": 0,
            },
            "demo": {"phantoms": 80, "data": {"size": 128}, "train": {"steps": 800}},
        }
    )
