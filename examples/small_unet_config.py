"""jcxr train --config examples/small_unet_config.py --data DIR"""

from pathlib import Path

from ml_collections import ConfigDict

import jcxr
from jcxr.config import defaults


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {"name": jcxr.add_network(Path(__file__).with_name("small_unet.py")), "width": 8}
    config.data.size = 96
    config.train.steps = 600
    return config
