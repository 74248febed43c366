"""mmsegmentation 1, on small drawn figures."""

from pathlib import Path
from typing import Any

from mmseg.apis import MMSegInferencer, inference_model, init_model, show_result_pyplot

from mmfoundation.compat.models import dicts_in
from sweeps.engine import EngineRepo
from sweeps.figures import label_names, write_figures
from sweeps.repo import Example
from sweeps.shrinking import innermost, needs_whole_images, shrink

_SIZES = {"scale", "scales", "img_size", "crop_size", "size", "stride", "size_divisor", "num_points"}


class Segmentation(EngineRepo):
    examples = (Example("pspnet/pspnet_r18-d8_4xb2-80k_cityscapes-512x1024.py", "mIoU"),)

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if "RSImage" in repr(cfg.get("test_pipeline")):
            return "it reads its images with GDAL"
        if "text_encoder" in cfg.model:
            return "its head can only be initialised from CLIP's weights"
        return super().obstacle(config, cfg)

    def fit(self, cfg: Any, folder: Path) -> None:
        if needs_whole_images(cfg.model):
            return
        shrink([cfg.model, cfg.train_dataloader, cfg.test_dataloader, cfg.get("test_pipeline")], _SIZES)

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        write_figures(folder)
        pipeline = innermost(data).pipeline
        for transform in dicts_in(pipeline):
            transform.pop("reduce_zero_label", None)
        files = dict.fromkeys(("img_path", "seg_map_path"), str(folder))
        return dict(
            type="BaseSegDataset", metainfo=label_names(cfg.model), data_prefix=files, pipeline=pipeline
        )

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, image = init_model(str(config), str(checkpoint)), str(config.with_name("1.jpg"))
        show_result_pyplot(model, image, inference_model(model, image), show=False, out_file=str(picture))
        MMSegInferencer(str(config), str(checkpoint))(image, out_dir=str(config.with_name("inferred")))
