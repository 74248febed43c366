import random

import pytest
import torch
from layer_testing import LayerContract
from op_testing import FLOATS, assert_matches, only_on, relaid, sprinkled, with_gradients

from mmfoundation.ops import CornerPool
from mmfoundation.ops._op import OPS

MODES = {"top": (2, True), "bottom": (2, False), "left": (3, True), "right": (3, False)}


class TestCornerPool(LayerContract):
    def example(self):
        return CornerPool("top"), torch.randn(2, 3, 5, 6).bfloat16().float().requires_grad_()


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        ("top", [[3, 5, 4], [3, 0, 4]]),
        ("bottom", [[1, 5, 2], [3, 5, 4]]),
        ("left", [[5, 5, 2], [4, 4, 4]]),
        ("right", [[1, 5, 5], [3, 3, 4]]),
    ],
)
def test_directions(device, mode, wanted):
    x = torch.tensor([[[[1.0, 5, 2], [3, 0, 4]]]], device=device)
    assert CornerPool(mode)(x)[0, 0].tolist() == wanted


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(8))
def test_ties_and_hostile_values_go_as_in_cummax(device, seed, mode):
    pick = random.Random(seed).choice
    shape = pick([1, 2]), pick([1, 3, 17]), pick([1, 8, 19]), pick([1, 5, 16, 24])
    x = sprinkled(torch.randn(shape).round(), [torch.nan, torch.inf, -torch.inf], share=0.05)
    x = relaid(x.to(device, pick(FLOATS)), pick(["reversed", "shifted", "channels_last", None]))
    assert_matches(
        CornerPool(mode), lambda x: OPS["corner_pool"].reference(x, *MODES[mode]), x.requires_grad_()
    )


@pytest.mark.parametrize("shape", [(0, 2, 3, 3), (2, 0, 3, 3), (2, 2, 0, 3), (2, 2, 3, 0)])
def test_empty_inputs(device, shape):
    results = with_gradients(CornerPool("top"), torch.zeros(shape, device=device, requires_grad=True))
    assert [result.shape for result in results] == [shape, shape]


@only_on("cpu")
@pytest.mark.parametrize("mode", ["top", "right"])
def test_work_that_is_split_between_threads(device, mode):
    x = torch.randn(2, 20, 60, 50, requires_grad=True)
    wanted = with_gradients(OPS["corner_pool"].reference, x, *MODES[mode])
    torch.testing.assert_close(with_gradients(CornerPool(mode), x), wanted, rtol=0, atol=0)


def test_an_unknown_mode_is_named():
    with pytest.raises(ValueError, match=r"mode must be one of 'top', .* but got 'up'"):
        CornerPool("up")
