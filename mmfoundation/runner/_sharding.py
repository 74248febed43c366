"""Train a sharded model with checkpoints that look like any other."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from mmfoundation.checkpoint.state_dict import unwrap
from mmfoundation.parallel import MMFullyShardedDataParallel, get_dist_info
from mmfoundation.parallel.nested import map_tensors
from mmfoundation.parallel.shards import is_sharded, placed_like, whole

__all__ = ["Shards", "shard"]

_COUNTERS = {"step", "mu_product", "eta", "mu"}  # One number for a whole parameter, in torch's optimizers.


def shard(model: nn.Module, optimizers: Sequence[Optimizer], setting: bool | Mapping[str, Any]) -> nn.Module:
    """Put a sharding wrapper in place of the model's own, and give the optimizers the new parameters."""
    if not isinstance(setting, bool | Mapping):
        raise TypeError(f"fully_shard must be True, False or a dict, got {type(setting).__name__}")
    if setting is False or get_dist_info()[1] == 1:
        return model
    module = unwrap(model)
    names = {parameter: name for name, parameter in module.named_parameters()}
    wrapper = MMFullyShardedDataParallel(module, **({} if setting is True else setting))
    new = {old: module.get_parameter(name) for old, name in names.items()}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["params"] = [new.get(old, old) for old in group["params"]]
        for old in new.keys() & optimizer.state.keys():  # Adagrad has state before its first step.
            optimizer.state[new[old]] = _shard_state(new[old], optimizer.state.pop(old))
    return wrapper


class Shards:
    """Lets a sharded model and its optimizers load whole tensors and, while `gathered`, save them."""

    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> None:
        self._module, self._optimizers = unwrap(model), optimizers
        self._scalars: set[Tensor] = getattr(model, "scalars", set())
        self._module.register_load_state_dict_pre_hook(_shard_weights)
        for optimizer in optimizers:
            optimizer.register_load_state_dict_pre_hook(_shard_optimizer)

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """All ranks enter the block. In it, rank 0's state dicts hold whole tensors, on the CPU."""
        own = self._module.state_dict(keep_vars=True)
        averaged = {f"ema_{name.replace('.', '_')}": tensor for name, tensor in own.items()}  # as hooks do
        weights = {
            name: self._gather(tensor, averaged.get(name, tensor))
            for name, tensor in own.items()
            if is_sharded(tensor)
        }

        def show_weights(module: nn.Module, state: dict[str, Any], prefix: str, metadata: Any) -> None:
            state.update({prefix + name: tensor for name, tensor in weights.items()})

        with ExitStack() as hooks:
            hooks.enter_context(self._module.register_state_dict_post_hook(show_weights))
            for optimizer in self._optimizers:
                saved = self._gather_optimizer(optimizer)
                hooks.enter_context(optimizer.register_state_dict_post_hook(lambda *_, saved=saved: saved))
            yield

    def _gather_optimizer(self, optimizer: Optimizer) -> dict[str, Any]:
        saved = optimizer.state_dict()
        parameters = _by_number(optimizer, saved)

        def gather(number: int) -> Any:
            return map_tensors(lambda each: self._gather(each, parameters[number]), saved["state"][number])

        return saved | {"state": {number: gather(number) for number in sorted(saved["state"])}}

    def _gather(self, tensor: Tensor, parameter: Tensor) -> Tensor:
        if not is_sharded(tensor):
            return tensor
        full = whole(tensor.detach())
        if get_dist_info()[0] != 0:
            return tensor
        return full.cpu().view(()) if parameter in self._scalars else full.cpu()


def _shard_weights(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, own in module.state_dict(prefix=prefix, keep_vars=True).items():
        if is_sharded(own) and _is_whole(state.get(name), own):
            state[name] = placed_like(own, state[name])


def _shard_optimizer(optimizer: Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
    parameters = _by_number(optimizer, saved)
    known = parameters.keys() & saved["state"].keys()
    return saved | {
        "state": saved["state"] | {n: _shard_state(parameters[n], saved["state"][n]) for n in known}
    }


def _shard_state(parameter: Tensor, state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: placed_like(parameter, value) if key not in _COUNTERS and _is_whole(value, parameter) else value
        for key, value in state.items()
    }


def _is_whole(value: Any, parameter: Tensor) -> bool:
    is_plain = isinstance(value, Tensor) and not is_sharded(value)
    return is_plain and (value.shape or (1,)) == parameter.shape


def _by_number(optimizer: Optimizer, saved: Mapping[str, Any]) -> dict[int, Tensor]:
    """The parameters by the numbers that stand for them in a saved state. torch reports any mismatch."""
    groups = zip(saved["param_groups"], optimizer.param_groups, strict=False)
    return dict(pair for old, own in groups for pair in zip(old["params"], own["params"], strict=False))
