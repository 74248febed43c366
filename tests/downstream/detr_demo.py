"""The demo's DETR, as the oracle of mmdet's in both generations."""

import re
from pathlib import Path

import minidet
from minidet.inference import detect
from minidet.registry import MODELS
from minidet.weights import load_pretrained

from mmfoundation import Config, imread

SIZE = (600, 400)  # the photograph's own, since the two resize with different kernels
RENAMES = {
    r"^backbone\.stem\.(conv|bn)": r"backbone.\g<1>1",
    r"stages\.(\d)": lambda match: f"layer{int(match[1]) + 1}",
    r"block(\d)\.(conv|bn)": r"\2\1",
    r"shortcut\.conv": "downsample.0",
    r"shortcut\.bn": "downsample.1",
    r"^decoder_norm": "decoder.post_norm",
    r"^class_head": "bbox_head.fc_cls",
    r"^box_head\.0": "bbox_head.reg_ffn.layers.0.0",
    r"^box_head\.2": "bbox_head.reg_ffn.layers.1",
    r"^box_head\.4": "bbox_head.fc_reg",
}


class Demo:
    """What it has `found` in its whole `photo`, above the score `threshold`."""

    def __init__(self):
        folder = Path(minidet.__file__).parent
        cfg = Config.fromfile(folder / "configs/detr_r50.py")
        self.model = MODELS.build(cfg.model).eval()
        load_pretrained(self.model, cfg.hub_repo)
        self.photo, self.threshold = imread(folder / "data/coffee.jpg"), cfg.inference.score_threshold
        self.found = detect(self.model, self.photo, **cfg.inference | dict(tiles_per_side=1, scale=SIZE))

    def weights_for_mmdet(self, more_renames):
        weights = self.model.state_dict()
        for old, new in (RENAMES | more_renames).items():
            weights = {re.sub(old, new, key): value for key, value in weights.items()}
        return weights
