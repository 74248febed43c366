"""mmsegmentation 0, on small drawn figures."""

from pathlib import Path
from typing import Any

from mmseg.apis import inference_segmentor, init_segmentor, single_gpu_test, train_segmentor
from mmseg.datasets import build_dataloader, build_dataset
from mmseg.models import build_segmentor
from torch import nn

from mmfoundation.cnn import revert_sync_batchnorm
from mmfoundation.compat.models import dicts_in
from sweeps.figures import label_names, write_figures
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.repo import Example
from sweeps.shrinking import innermost, needs_whole_images, shrink


class Segmentation(Mmcv1Repo):
    examples = (Example("pspnet/pspnet_r18-d8_512x1024_80k_cityscapes.py", "mIoU | mAcc", ("--eval=mIoU",)),)

    def build(self, cfg: Any) -> nn.Module:
        return build_segmentor(cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg"))

    def initialised(self, cfg: Any) -> nn.Module:
        return revert_sync_batchnorm(super().initialised(cfg))

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        write_figures(folder)
        if not needs_whole_images(cfg.model):
            shrink([cfg.model, cfg.data], {"img_scale", "img_size", "crop_size", "size", "stride"})
        files = dict(label_names(cfg.model), type="CustomDataset", img_dir=str(folder), ann_dir=str(folder))
        for transform in dicts_in(cfg.data):
            transform.pop("reduce_zero_label", None)
            transform.pop("img_ratios", None)  # Testing at several scales only repeats the work.
        train, test = (dict(files, pipeline=innermost(cfg.data[part]).pipeline) for part in ("train", "test"))
        return train, test

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_segmentor(model, build_dataset(cfg.data.train), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        dataset = build_dataset(cfg.data.test)
        del dataset.img_infos[1:]
        loader = build_dataloader(dataset, 1, 0, dist=False, shuffle=False, persistent_workers=False)
        expect(1, single_gpu_test(model, loader, pre_eval=True))

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, image = init_segmentor(str(config), str(checkpoint)), str(config.with_name("1.jpg"))
        model.show_result(image, inference_segmentor(model, image), out_file=str(picture))
