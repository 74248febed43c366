"""Comparing an exported detector with its PyTorch model, in both generations' environments."""

import numpy as np
import onnxruntime
import torch


def enliven(model, images):
    """Weights under which features keep a unit size, so that scores and boxes depend on the image."""
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.reset_parameters()
            layer.momentum = 1.0
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            gain = 0.3 if name.startswith("rpn_head") or "reg" in name else 1
            torch.nn.init.normal_(layer.weight, std=gain * layer.weight[0].numel() ** -0.5)
            if layer.bias is not None:
                torch.nn.init.zeros_(layer.bias)
    with torch.no_grad():
        model.train().extract_feat(images)
    return model.eval()


def run_onnx(file, *inputs, plugins=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if plugins:
        options.register_custom_ops_library(plugins)
    session = onnxruntime.InferenceSession(file, options)
    return session.run(
        None, {x.name: each.numpy() for x, each in zip(session.get_inputs(), inputs, strict=True)}
    )


def assert_same_detections(got, wanted):
    """Each has (N, 5) boxes with scores for every image. An exported graph pads them with zeros."""
    for padded, boxes in zip(got, wanted, strict=True):
        assert len(np.unique(boxes[:, 4].round(3))) >= 5, boxes
        np.testing.assert_allclose(padded[padded[:, 4] > 0], boxes, atol=1e-3, rtol=1e-4)
