"""mmagic: all its models are built, and StyleGANs and single-image restorers also train, on drawn figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from mmagic.apis import MMagicInferencer
from mmengine import MessageHub, init_default_scope
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner, set_random_seed
from torch import nn
from torchvision.models import vgg

from mmfoundation import imread, imresize, imwrite
from mmfoundation.compat.devices import get_device
from mmfoundation.compat.models import dicts_in
from sweeps.engine import EngineRepo
from sweeps.figures import write_figures
from sweeps.repo import Example, training

_GANS = ("StyleGAN2", "StyleGAN3")
_RESTORERS = ("EDSRNet", "MSRResNet", "RDNNet", "RRDBNet", "SRCNNNet")
_GAN_SIDE, _RESTORED_SIDE = 16, 192
_REGULARISERS = {"loss_r1_gp", "loss_path_regular"}


class Generation(EngineRepo):
    examples = (
        Example("styleganv2/stylegan2_c2_8xb4-800kiters_ffhq-256x256.py", "MS-SSIM/avg", draws=False),
        Example("styleganv3/stylegan3-t_gamma2.0_8xb4-fp16-noaug_ffhq-256x256.py", "EQ/eqr", draws=False),
        Example("edsr/edsr_x2c64b16_1xb16-300k_div2k.py", "PSNR", draws=False),
    )

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        for part in dicts_in(cfg.model):
            part.update(dict.fromkeys({"spynet_pretrained", "edvr_pretrained"}.intersection(part)))
            if part.get("type") == "PerceptualLoss":  # It insists on a name, which `build` renders harmless.
                part["pretrained"] = f"torchvision://{part.get('vgg_type', 'vgg19')}"
            if part.get("type") == "LTE":
                part["load_pretrained_vgg"] = False
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        """With untrained VGGs. Its perceptual losses ask for published ones, whatever the config says."""
        with mock.patch.multiple(vgg, vgg16=_untrained(vgg.vgg16), vgg19=_untrained(vgg.vgg19)):
            return super().build(cfg)

    def family(self, config: str, cfg: Any) -> str:
        """The folder, in which the configs with adaptive augmentation stand apart."""
        return config.split("/")[0] + (" with ADA" if "_ada" in config else "")

    def obstacle(self, config: str, cfg: Any) -> str | None:
        is_restorer = cfg.model.type == "BaseEditModel" and cfg.model.generator.type in _RESTORERS
        if cfg.model.type not in _GANS and not is_restorer:
            return "the sweep draws no data for its task"
        return None if cfg.get("optim_wrapper") and cfg.get("train_dataloader") else "it only infers"

    def prepare(self, cfg: Any, folder: Path) -> None:
        init_default_scope(self.name)
        if cfg.model.type in _GANS:
            _shrink_gan(cfg)
            sides, test_loader, evaluator = dict(gt=_GAN_SIDE), cfg.test_dataloader, _gan_evaluator(cfg)
        else:
            sides = dict(gt=_RESTORED_SIDE, img=_RESTORED_SIDE // cfg.scale)
            test_loader, evaluator = cfg.val_dataloader, cfg.val_evaluator
        _draw_at(sides, folder)
        for loader in cfg.train_dataloader, test_loader:
            loader.dataset = self.draw(cfg, loader.dataset, folder)
            loader.update(num_workers=0, persistent_workers=False, batch_size=2)
        cfg.update(test_dataloader=test_loader, test_evaluator=evaluator)
        cfg.update(val_dataloader=None, val_evaluator=None, val_cfg=None)
        cfg.train_cfg.max_iters = 1
        cfg.default_hooks.checkpoint = dict(type="CheckpointHook", interval=1, by_epoch=False)

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        keys = ["gt"] if cfg.model.type in _GANS else ["img", "gt"]
        pipeline = next(part["pipeline"] for part in dicts_in(data) if "pipeline" in part)
        if cfg.model.type in _GANS:  # The pictures have the size of the shrunken model already.
            pipeline = [pipeline[0], pipeline[-1]]
        files = dict(data_root=str(folder), data_prefix={key: key for key in keys})
        return dict(files, type="BasicImageDataset", pipeline=pipeline)

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        self.prepare(cfg, folder)
        MessageHub.get_current_instance().update_info("iter", 0)  # Both regularisers are due then.
        model: Any = self.build(cfg).to(get_device()).train()
        model.init_weights()
        optimizers = build_optim_wrapper(model, cfg.optim_wrapper)
        with training(model.generator):
            losses = model.train_step(_first_batch(cfg.train_dataloader), optimizers)
        if cfg.model.type in _GANS and not _REGULARISERS.issubset(losses):
            raise ValueError(f"a regulariser is missing from {sorted(losses)}")

        is_gan = cfg.model.type in _GANS
        batch = dict(inputs=dict(num_batches=2)) if is_gan else _first_batch(cfg.test_dataloader)
        with torch.no_grad():
            result = model.eval().test_step(batch)[0]
        picture = result.fake_img if is_gan else result.output.pred_img
        if picture.shape[-1] != (_GAN_SIDE if is_gan else _RESTORED_SIDE) or not picture.std() > 0:
            raise ValueError("inference gave no picture")

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        is_gan = self.config_type.fromfile(config).model.type in _GANS
        files = dict(model_config=str(config), model_ckpt=str(checkpoint))
        inferencer = MMagicInferencer("styleganv2" if is_gan else "edsr", **files)  # The name gives the task.
        inferencer.infer(
            img=None if is_gan else str(config.parent / "img/1.png"), result_out_dir=str(picture)
        )


def _untrained(make: Callable[[], nn.Module]) -> Callable[..., nn.Module]:
    return lambda *_, **__: make()


def _shrink_gan(cfg: Any) -> None:
    generator, discriminator = cfg.model.generator, cfg.model.discriminator
    generator.out_size = discriminator.in_size = _GAN_SIDE
    if "synthesis_cfg" in generator:
        generator.synthesis_cfg.update(channel_max=16, num_layers=5)
    if "data_aug" in discriminator:
        discriminator.data_aug.augment_initial_p = 0.5


def _gan_evaluator(cfg: Any) -> dict[str, Any]:
    """Metrics that need no published network."""
    metrics = [dict(type="MS_SSIM", prefix="MS-SSIM", fake_nums=2)]
    metrics += [dict(each, fake_nums=2) for each in cfg.metrics if each["type"] == "Equivariance"]
    return dict(type="Evaluator", metrics=metrics)


def _draw_at(sides: dict[str, int], folder: Path) -> None:
    """The same two pictures in a subfolder for each key, with that side."""
    write_figures(folder)
    for source in folder.glob("*.jpg"):
        for key, side in sides.items():
            imwrite(imresize(imread(source), (side, side)), str(folder / key / f"{source.stem}.png"))


def _first_batch(loader: Any) -> Any:
    return next(iter(Runner.build_dataloader(loader, seed=0)))
