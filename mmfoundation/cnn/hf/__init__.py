"""Find the parts of Hugging Face models, and use their vision transformers as backbones."""

from mmfoundation.cnn.hf.backbone import HFBackbone
from mmfoundation.cnn.hf.parts import (
    hf_get_decoder,
    hf_get_decoder_blocks,
    hf_get_decoder_final_norm,
    hf_get_hidden_size,
    hf_get_lm_head,
    hf_get_num_hidden_layers,
)

__all__ = [
    "HFBackbone",
    "hf_get_decoder",
    "hf_get_decoder_blocks",
    "hf_get_decoder_final_norm",
    "hf_get_hidden_size",
    "hf_get_lm_head",
    "hf_get_num_hidden_layers",
]
