import logging
from unittest.mock import patch

import pytest
import torch
from torch import nn

from mmfoundation.checkpoint import (
    get_state_dict,
    load_checkpoint,
    load_state_dict,
    read_state_dict,
    save_checkpoint,
    weights_to_cpu,
)
from mmfoundation.parallel import MMDataParallel


def parallel(module):
    return MMDataParallel(module, device_ids=[])


def compiled(module):
    return torch.compile(module, backend="eager")


def make_model(wrap=lambda module: module):
    named_like_a_wrapper = nn.ModuleDict({"module": nn.Linear(1, 1)})
    return wrap(nn.Sequential(wrap(nn.Linear(2, 2)), wrap(nn.BatchNorm1d(2)), named_like_a_wrapper))


def values(model):
    return list(model.state_dict().values())


@pytest.mark.parametrize("wrap", [parallel, compiled, lambda module: compiled(parallel(module))])
def test_wrappers_leave_no_trace(wrap, tmp_path):
    wrapped, plain = make_model(wrap), make_model()
    assert list(get_state_dict(wrapped)) == list(plain.state_dict())
    assert get_state_dict(wrapped)._metadata == plain.state_dict()._metadata

    save_checkpoint(wrapped, tmp_path / "a.pth")
    plain.load_state_dict(torch.load(tmp_path / "a.pth")["state_dict"])
    torch.testing.assert_close(values(plain), values(wrapped))

    other = make_model()
    load_state_dict(wrapped, other.state_dict(), strict=True)
    torch.testing.assert_close(values(wrapped), values(other))


def test_keys_that_others_saved_from_a_compiled_model():
    source, target = make_model(compiled), make_model()
    load_state_dict(target, source.state_dict(), strict=True)
    torch.testing.assert_close(values(target), values(source))


def test_non_persistent_buffer_is_not_saved(tmp_path):
    model = nn.Linear(1, 1)
    model.register_buffer("cache", torch.ones(1), persistent=False)
    save_checkpoint(model, tmp_path / "a.pth")
    assert list(load_checkpoint(model, tmp_path / "a.pth", strict=True)["state_dict"]) == ["weight", "bias"]


def test_destination_prefix_and_keep_vars():
    model, destination = nn.Linear(1, 1), nn.Linear(1, 1).state_dict()
    assert get_state_dict(model, destination, "head.", keep_vars=True) is destination
    assert list(destination) == ["weight", "bias", "head.weight", "head.bias"]
    assert list(destination._metadata) == ["", "head"]
    assert destination["head.weight"] is model.weight


def test_what_fits_is_loaded_and_the_rest_reported(caplog):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    state = {"0.weight": torch.ones(2, 2), "0.bias": torch.ones(5), "extra.weight": torch.ones(1)}
    load_state_dict(model, state, logger=logging.getLogger("checkpoint_test"))

    assert model[0].weight.eq(1).all()
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    for text in ("size mismatch for 0.bias", "missing keys: 1.weight", "unexpected keys: extra.weight"):
        assert text in record.message
    assert "num_batches_tracked" not in record.message
    assert len(state) == 3


def test_other_ranks_are_quiet_but_still_strict(capsys):
    with patch("mmfoundation.checkpoint.state_dict.get_dist_info", return_value=(1, 2)):
        load_state_dict(nn.Linear(1, 1), {})
        with pytest.raises(RuntimeError, match="missing keys: weight, bias"):
            load_state_dict(nn.Linear(1, 1), {}, strict=True)
    assert capsys.readouterr().out == ""


class Versioned(nn.Linear):
    """Version 1 kept its bias beside the layer, as older deformable convolutions did their offsets."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *args):
        self.loaded_version = metadata.get("version")
        if (old_key := f"{prefix[:-1]}_bias") in state:
            state[f"{prefix}bias"] = state.pop(old_key)
        super()._load_from_state_dict(state, prefix, metadata, *args)


def test_layers_can_upgrade_keys_outside_their_prefix():
    model = nn.Sequential(Versioned(1, 1))
    load_state_dict(model, {"0.weight": torch.ones(1, 1), "0_bias": torch.tensor([7.0])})
    assert model[0].bias.item() == 7


def test_versions_follow_renamed_keys(tmp_path):
    torch.save(parallel(nn.ModuleDict({"old": Versioned(1, 1)})).state_dict(), tmp_path / "a.pth")
    model = nn.ModuleDict({"new": Versioned(1, 1)})
    load_checkpoint(model, tmp_path / "a.pth", strict=True, revise_keys=[(r"^module\.", ""), ("old", "new")])
    assert model["new"].loaded_version == 2

    layer = Versioned(1, 1)
    load_state_dict(layer, read_state_dict(tmp_path / "a.pth", "module.old"), strict=True)
    assert layer.loaded_version == 2


def test_hooks_after_loading_can_excuse_keys():
    model = nn.Linear(1, 1)
    model.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.remove("bias"))
    load_state_dict(model, {"weight": torch.ones(1, 1)}, strict=True)
    assert model.weight.item() == 1


def test_extra_state_survives(tmp_path):
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, count):
            self.count = count

    source, target = Counter(), Counter()
    source.count = 5
    save_checkpoint(source, tmp_path / "a.pth")
    load_checkpoint(target, tmp_path / "a.pth", strict=True)
    assert target.count == 5


def test_prefix_selects_whole_names(tmp_path):
    torch.save({"state_dict": {"neck.w": 1, "neck2.w": 2}}, tmp_path / "a.pth")
    assert read_state_dict(tmp_path / "a.pth") == {"neck.w": 1, "neck2.w": 2}
    assert (
        read_state_dict(tmp_path / "a.pth", "neck")
        == read_state_dict(tmp_path / "a.pth", "neck.")
        == {"w": 1}
    )
    with pytest.raises(ValueError, match=r"no weights under 'head'.*neck, neck2"):
        read_state_dict(tmp_path / "a.pth", "head")


@pytest.mark.cuda
def test_weights_to_cpu():
    state = nn.BatchNorm1d(1).cuda().state_dict()
    on_cpu = weights_to_cpu(state)
    assert all(value.is_cpu for value in on_cpu.values())
    assert on_cpu._metadata == state._metadata
