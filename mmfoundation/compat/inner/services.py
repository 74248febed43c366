"""mmcv's loggers and storage for services that we do not support. Forks import them beside the others."""

from mmfoundation.compat.placeholders import placeholder

__all__ = [
    "CephBackend",
    "ClearMLLoggerHook",
    "DvcliveLoggerHook",
    "MemcachedBackend",
    "NeptuneLoggerHook",
    "PaviLoggerHook",
    "PetrelBackend",
    "SegmindLoggerHook",
]


def _logger(name: str) -> type:
    return placeholder(__name__, name, "mmfoundation logs to TensorBoard, Weights & Biases and MLflow")


def _storage(name: str) -> type:
    return placeholder(
        __name__, name, "mmfoundation reaches remote storage through fsspec (see docs/files.md)"
    )


ClearMLLoggerHook = _logger("ClearMLLoggerHook")
DvcliveLoggerHook = _logger("DvcliveLoggerHook")
NeptuneLoggerHook = _logger("NeptuneLoggerHook")
PaviLoggerHook = _logger("PaviLoggerHook")
SegmindLoggerHook = _logger("SegmindLoggerHook")
CephBackend = _storage("CephBackend")
MemcachedBackend = _storage("MemcachedBackend")
PetrelBackend = _storage("PetrelBackend")
