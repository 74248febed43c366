"""Published DETR weights: fetching them from the Hugging Face hub, and renaming them for our model."""

import re
from collections.abc import Mapping

import huggingface_hub as hub
import torch
from torch import Tensor, nn

from mmfoundation.checkpoint import read_state_dict
from mmfoundation.fileio import load

__all__ = ["convert_weights", "load_pretrained"]

# Applied in order to each of transformers' names.
_RENAMES = {
    r"^model\.": "",
    r"conv_encoder\.model\.(conv|bn)1": r"stem.\1",
    r"conv_encoder\.model\.layer(\d)": lambda match: f"stages.{int(match[1]) - 1}",
    r"\.(conv|bn)(\d)\.": r".block\2.\1.",
    r"downsample\.0": "shortcut.conv",
    r"downsample\.1": "shortcut.bn",
    r"input_projection": "projection.conv",
    r"query_position_embeddings": "queries",
    r"self_attn_layer_norm": "norms.0",
    r"encoder_attn_layer_norm": "norms.1",
    r"^(encoder.*)final_layer_norm": r"\1norms.1",
    r"^(decoder.*)final_layer_norm": r"\1norms.2",
    r"self_attn": "attentions.0.attn",
    r"encoder_attn": "attentions.1.attn",
    r"fc1": "ffns.0.layers.0.0",
    r"fc2": "ffns.0.layers.1",
    r"decoder\.layernorm": "decoder_norm",
    r"class_labels_classifier": "class_head",
    r"bbox_predictor\.layers\.(\d)": lambda match: f"box_head.{2 * int(match[1])}",
}


def load_pretrained(model: nn.Module, repo: str) -> dict[int, str]:
    """Load the weights of a hub repository into `model`, and return its class names by label.

    Raises:
        ConnectionError: The files are not in the cache, and the hub does not deliver them.
    """
    names = load(_fetch(repo, "config.json"), "json")["id2label"]
    model.load_state_dict(convert_weights(read_state_dict(_fetch(repo, "model.safetensors"))))
    return {int(label): name for label, name in names.items()}


def convert_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Turn a published state dict into one for `DETR`, whose attentions pack q, k and v into one matrix."""
    converted = {_rename(key): tensor for key, tensor in weights.items()}
    for key in [key for key in converted if ".q_proj." in key]:
        parts = [converted.pop(key.replace(".q_proj.", f".{part}_proj.")) for part in "qkv"]
        converted[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return converted


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMES.items():
        key = re.sub(pattern, replacement, key)  # type: ignore[call-overload]
    return key


def _fetch(repo: str, filename: str) -> str:
    if isinstance(cached := hub.try_to_load_from_cache(repo, filename), str):
        return cached
    try:
        # Fails at once without a connection, where the download would retry for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(repo, filename))
        return hub.hf_hub_download(repo, filename)
    except Exception as error:  # The classes depend on the release of the hub's HTTP library.
        raise ConnectionError(
            f"cannot download {repo}/{filename} from the Hugging Face hub: {error}"
        ) from error
