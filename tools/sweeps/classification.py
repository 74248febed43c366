"""mmcls 0, on drawn figures at the config's own size."""

from pathlib import Path
from typing import Any

from mmcls.apis import inference_model, init_model, single_gpu_test, train_model
from mmcls.datasets import build_dataloader, build_dataset
from mmcls.models import build_classifier
from torch import nn

from sweeps.figures import label_names, write_classes
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.repo import Example
from sweeps.shrinking import from_files, innermost


class Classification(Mmcv1Repo):
    examples = (Example("resnet/resnet18_8xb32_in1k.py", "accuracy_top-1", ("--metrics=accuracy",)),)

    def build(self, cfg: Any) -> nn.Module:
        return build_classifier(cfg.model)

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        files = dict(type="CustomDataset", data_prefix=str(folder), ann_file=str(write_classes(folder)))
        train, test = (
            dict(
                files,
                classes=label_names(cfg.model)["classes"],
                pipeline=from_files(innermost(cfg.data[part])),
            )
            for part in ("train", "test")
        )
        cfg.sampler = None  # One that repeats samples rounds their number down to a multiple of 256.
        return train, test

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_model(model, build_dataset(cfg.data.train), cfg, device=cfg.device, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        dataset = build_dataset(cfg.data.test)
        loader = build_dataloader(dataset, 2, 0, dist=False, shuffle=False, persistent_workers=False)
        expect(2, single_gpu_test(model, loader))

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, image = init_model(str(config), str(checkpoint)), str(config.with_name("1.jpg"))
        model.show_result(image, inference_model(model, image), out_file=str(picture))
