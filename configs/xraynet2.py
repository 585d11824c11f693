"""X-RayNet-2: X-RayNet-1 with half the filters in every layer.

python -m jcxr.main --config configs/xraynet2.py[:paper] --data DIR
"""

from ml_collections import ConfigDict

from jcxr.config import load

PRESETS = ("paper",)


def get_config(preset: str = "") -> ConfigDict:
    config = load("xraynet", preset)
    config.model.width = 32
    return config
