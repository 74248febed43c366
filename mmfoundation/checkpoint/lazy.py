"""Open a checkpoint without reading its tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmfoundation.checkpoint.files import check_version, diagnosing
from mmfoundation.checkpoint.lazy_tensor import loaded_on_assignment, stored_view
from mmfoundation.checkpoint.records import Source, is_zip
from mmfoundation.checkpoint.safetensors_format import is_safetensors, open_safetensors
from mmfoundation.checkpoint.unpicklers import LazyUnpickler, unpickle_legacy, unpickle_zip
from mmfoundation.utils import StrPath

__all__ = ["lazy_load"]


@contextmanager
def lazy_load(path: StrPath) -> Iterator[Any]:
    """Yield the content of a .pth or safetensors file, with a `NotYetLoadedTensor` for each tensor.

    They can be loaded until the block ends. No code from the file is run, and a tensor subclass that has
    not been passed to `torch.serialization.add_safe_globals` loads as a plain tensor.

    A lazy tensor keeps no data, so it cannot be changed in place. Views of one storage share memory while
    they are in use, and a small slice of a large storage reads only itself. Sparse and quantized tensors are
    read on opening. An archive that was compressed after saving is refused.

    Raises:
        pickle.UnpicklingError: The file holds objects that `read_checkpoint` refuses too.
        RuntimeError: The file is incomplete or corrupt.
    """
    path = Path(path).expanduser()
    with open(path, "rb") as file:
        source = Source(file)
        with diagnosing(path, file, advice="If you trust the file, use read_checkpoint(weights_only=False)"):
            if is_safetensors(file):
                checkpoint = open_safetensors(source, stored_view)
            elif is_zip(file):
                checkpoint = unpickle_zip(source, LazyUnpickler, lambda record: record)
            else:
                checkpoint = unpickle_legacy(source)
        check_version(checkpoint, path)
        with loaded_on_assignment():
            yield checkpoint
