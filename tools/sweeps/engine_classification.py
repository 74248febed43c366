"""mmpretrain: classifiers, retrievers and self-supervised models, on drawn figures at their full size."""

from pathlib import Path
from typing import Any

from mmpretrain import ImageClassificationInferencer

from sweeps.engine import EngineRepo
from sweeps.figures import label_names, write_classes
from sweeps.repo import Example
from sweeps.shrinking import from_files, innermost

_OBSTACLES = {
    "arcface": "it reads a gallery of In-Shop's images",
    "efficientformer": "mmpretrain refuses to train it",
    "levit": "mmpretrain refuses to train it",
    "lenet": "it squeezes a batch of one image away",
}


class Classification(EngineRepo):
    examples = (Example("resnet/resnet18_8xb32_in1k.py", "accuracy/top1"),)

    def family(self, config: str, cfg: Any) -> str:
        """The folder and the model, since that of a way to pretrain also has classifiers."""
        return f"{config.split('/')[0]} {cfg.model.type}"

    def obstacle(self, config: str, cfg: Any) -> str | None:
        return _OBSTACLES.get(config.split("/")[0]) or super().obstacle(config, cfg)

    def fit(self, cfg: Any, folder: Path) -> None:
        if "data_preprocessor" in cfg:
            cfg.model.setdefault("data_preprocessor", cfg.data_preprocessor)  # as the runner would

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        files = dict(type="CustomDataset", data_prefix=str(folder), ann_file=str(write_classes(folder)))
        return dict(files, classes=label_names(cfg.model)["classes"], pipeline=from_files(innermost(data)))

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        inferencer = ImageClassificationInferencer(str(config), str(checkpoint))
        inferencer(str(config.with_name("1.jpg")), show_dir=str(config.with_name("inferred")))
        config.with_name("inferred").joinpath("1.png").rename(picture)
