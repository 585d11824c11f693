"""PDNet. docs/pdnet.md gives its figures, and each guess.

python -m jcxr.main --config configs/pdnet.py --data DIR           our recipe
python -m jcxr.main --config configs/pdnet.py:paper --data DIR     the paper's values, on U-Net
python -m jcxr.main --config configs/pdnet.py:linknet --data DIR   a short run of a paper's network
python -m jcxr.main --config configs/pdnet.py                      a demonstration on phantoms
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

# The encoder and the decoder of each of the paper's networks.
NETWORKS = {
    "linknet": ("resnet18", "linknet"),
    "resnet": ("resnet18", "fcn"),
    "unet": ("plain", "unet"),
    "deeplab": ("resnet18", "deeplab"),
}
PRESETS = ("paper", *NETWORKS)


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    encoder, decoder = NETWORKS.get(preset, NETWORKS["unet"])
    config.model = {
        "name": "pdnet",
        "encoder": encoder,
        "decoder": decoder,
        "width": 16,
        "position": True,
    }
    config.data.size = 128
    config.augment.update(degrees=25.0, shift=0.18)
    if encoder == "plain" and preset != "paper":
        config.optimiser.update(name="muon", learning_rate=0.005)
    config.demo.update(model={"width": 8}, data={"size": 96})
    if preset:
        config.augment.update(degrees=20.0, shift=20 / 128, zoom=0.0, aspect=0.0, elastic=0.0)
        config.augment.update(gamma=0.0, contrast=0.0, brightness=0.0, shading=0.0, noise=0.0)
        config.loss = "dice"
        config.predict.average_shifts = False
    if preset in NETWORKS:
        config.train.update(steps=600, validate_every=200)
    if preset == "paper":
        config.model.width = 64
        config.data.clip_percent = 0.0
        config.optimiser.update(learning_rate=0.0001, schedule="constant", weight_decay=0.0)
        config.train.update(epochs=100, batch_size=1)
        config.predict.update(remove_specks=False, shape_model=True)
    return config
