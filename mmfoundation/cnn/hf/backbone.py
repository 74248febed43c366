"""A vision transformer from the Hugging Face hub, as a backbone."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmfoundation.checkpoint import load_checkpoint
from mmfoundation.cnn._backbone import freeze
from mmfoundation.cnn.base_module import BaseModule
from mmfoundation.cnn.builder import MODELS
from mmfoundation.cnn.hf.parts import (
    hf_get_decoder_blocks,
    hf_get_decoder_final_norm,
    hf_get_hidden_size,
    hf_get_num_hidden_layers,
)
from mmfoundation.cnn.utils._init_log import init_logger
from mmfoundation.cnn.utils.weight_init import InitConfig
from mmfoundation.utils import find_multiple, import_optional, to_2tuple

__all__ = ["HFBackbone"]

# What each family's embeddings need in order to take any image size.
_EMBEDDING_OPTIONS: dict[str, dict[str, bool]] = {
    "vit": {"interpolate_pos_encoding": True},
    "deit": {"interpolate_pos_encoding": True},
    "dinov2": {},
    "dinov2_with_registers": {},
}


@MODELS.register_module()
class HFBackbone(BaseModule):
    """Turns (N, 3, H, W) images into (N, `out_channels`, H / patch, W / patch) maps, rounded up.

    Args:
        name: A ViT, DeiT or DINOv2 model on the hub, such as "facebook/dinov2-small", or a local folder.
        out_indices: The block whose output to return, or several for a tuple. Later blocks are dropped.
        frozen_blocks: How many of the first blocks do not train. With any, nor do the embeddings; with
            all, nor does the final norm.
        final_norm: Pass each output through the model's final norm.
        load_weights: Load the published weights, which happens here and not in `init_weights`. Turn it
            off where a checkpoint will replace them.
        with_cp: Recompute each block in the backward pass, to save memory.
        hub_options: For `from_pretrained`, such as `revision`, or config entries such as `drop_path_rate`.
        init_cfg: As for `BaseModule`.
    """

    def __init__(
        self,
        name: str,
        out_indices: int | Sequence[int] = -1,
        frozen_blocks: int = 0,
        final_norm: bool = True,
        load_weights: bool = True,
        with_cp: bool = False,
        hub_options: dict[str, Any] | None = None,
        init_cfg: InitConfig | None = None,
    ) -> None:
        super().__init__(init_cfg)
        transformers = import_optional("transformers", "hf")
        options = {"trust_remote_code": False, **(hub_options or {})}
        config = transformers.AutoConfig.from_pretrained(name, **options)
        if config.model_type not in _EMBEDDING_OPTIONS:
            raise ValueError(
                f"{name} is a {config.model_type} model, not one of {', '.join(_EMBEDDING_OPTIONS)}"
            )
        depth = hf_get_num_hidden_layers(config)
        self._returns_tuple = not isinstance(out_indices, int)
        indices = [out_indices] if isinstance(out_indices, int) else out_indices
        if not indices or not all(-depth <= index < depth for index in indices):
            raise ValueError(f"out_indices must name some of the {depth} blocks of {name}, got {out_indices}")
        if not 0 <= frozen_blocks <= depth:
            raise ValueError(f"frozen_blocks must be from 0 to {depth}, got {frozen_blocks}")

        if load_weights:
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **options)
        else:
            model = transformers.AutoModel.from_config(config, dtype=torch.float32)
        self.out_indices = [index % depth for index in indices]
        self.out_channels = hf_get_hidden_size(config)
        self.patch_size = to_2tuple(config.patch_size)
        self.frozen_blocks, self.with_cp = frozen_blocks, with_cp
        self._embedding_options = _EMBEDDING_OPTIONS[config.model_type]

        # Only what takes part, since distributed training waits for every parameter's gradient.
        self.embeddings = model.embeddings
        self.embeddings.mask_token = None
        self.blocks = nn.ModuleList(hf_get_decoder_blocks(model)[: max(self.out_indices) + 1])
        self.norm = (hf_get_decoder_final_norm(model) if final_norm else None) or nn.Identity()
        self.train()

    def init_weights(self, pretrained: str | None = None) -> None:
        """Keep the weights, unless `init_cfg` or `pretrained`, a checkpoint of this class, replaces them."""
        super().init_weights()
        if pretrained is not None:
            load_checkpoint(self, pretrained, map_location="cpu", logger=init_logger())

    def layers_by_depth(self) -> list[nn.Module]:
        """The layers from the input on, for layer-wise learning-rate decay."""
        return [self.embeddings, *self.blocks]

    def train(self, mode: bool = True) -> "HFBackbone":
        super().train(mode)
        if self.frozen_blocks:
            freeze([*self.layers_by_depth(), self.norm][: self.frozen_blocks + 1])
        if self.frozen_blocks >= len(self.blocks):
            freeze([self.norm])
        return self

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        height, width = map(find_multiple, images.shape[-2:], self.patch_size)
        rows, columns = height // self.patch_size[0], width // self.patch_size[1]
        images = F.pad(images, (0, width - images.shape[-1], 0, height - images.shape[-2]))
        tokens = self.embeddings(images, **self._embedding_options)
        maps = {}
        for index, block in enumerate(self.blocks):
            tokens = checkpoint(block, tokens, use_reentrant=False) if self.with_cp else block(tokens)
            if index in self.out_indices:
                patches = self.norm(tokens[:, -rows * columns :])  # class and register tokens come first
                maps[index] = patches.mT.unflatten(2, (rows, columns)).contiguous()
        outputs = tuple(maps[index] for index in self.out_indices)
        return outputs if self._returns_tuple else outputs[0]
