"""A field of a sample, with instructions for batching it."""

import copy
from typing import Any

from torch import Tensor

from mmfoundation.parallel.nested import map_tensors

__all__ = ["DataContainer"]


class DataContainer:
    """Tells `collate` and `scatter` how to treat one field of a sample.

    After `collate`, `data` is a list with one entry for each device.

    Args:
        data: The field's value.
        stack: Pad the samples' tensors to one size and stack them, as for images. Otherwise the model gets
            a list, as for boxes.
        padding_value: What fills the padding, which goes at the end of each padded dimension.
        cpu_only: Hand the values to the model untouched, as a list. This wins over `stack`.
        pad_dims: How many trailing dimensions may be padded: 1, 2, 3 or None.
    """

    def __init__(
        self,
        data: Any,
        stack: bool = False,
        padding_value: float = 0,
        cpu_only: bool = False,
        pad_dims: int | None = 2,
    ) -> None:
        if pad_dims not in (None, 1, 2, 3):
            raise ValueError(f"pad_dims must be 1, 2, 3 or None, got {pad_dims!r}")
        # Downstream code and pickled samples use these private names.
        self._data = data
        self._stack = stack
        self._padding_value = padding_value
        self._cpu_only = cpu_only
        self._pad_dims = pad_dims

    @property
    def data(self) -> Any:
        return self._data

    @property
    def stack(self) -> bool:
        return self._stack

    @property
    def padding_value(self) -> float:
        return self._padding_value

    @property
    def cpu_only(self) -> bool:
        return self._cpu_only

    @property
    def pad_dims(self) -> int | None:
        return self._pad_dims

    @property
    def datatype(self) -> str | type:
        """A tensor's type name, such as "torch.FloatTensor", or the class of any other data."""
        return self._data.type() if isinstance(self._data, Tensor) else type(self._data)

    def size(self, *args: Any, **kwargs: Any) -> Any:
        """`Tensor.size` of the data."""
        return self._tensor("size").size(*args, **kwargs)

    def dim(self) -> int:
        """`Tensor.dim` of the data."""
        return self._tensor("dim").dim()

    def pin_memory(self) -> "DataContainer":
        """A copy whose tensors are in page-locked memory. `DataLoader(pin_memory=True)` calls this."""
        if self._cpu_only:
            return self
        pinned = copy.copy(self)
        pinned._data = map_tensors(lambda tensor: tensor.pin_memory(), self._data)
        return pinned

    def _tensor(self, method: str) -> Tensor:
        if not isinstance(self._data, Tensor):
            raise AttributeError(f"{method}() needs a tensor, but the data is a {type(self._data).__name__}")
        return self._data

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._data!r})"
