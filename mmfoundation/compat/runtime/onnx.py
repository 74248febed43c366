"""`torch.onnx.export` as it was."""

from typing import Any

import torch

__all__ = ["export"]

_DROPPED = "strip_doc_string", "enable_onnx_checker", "use_external_data_format", "example_outputs"


def export(model: Any, args: Any, *rest: Any, **options: Any) -> Any:
    """Export by tracing, as torch did before it took to dynamo."""
    options = {name: value for name, value in options.items() if name not in _DROPPED}
    return torch.onnx.export(model, args, *rest, **{"dynamo": False, **options})
