import itertools
import random

import pytest
import torch
from layer_testing import LayerContract
from op_testing import FLOATS, assert_matches, only_on, relaid, sprinkled, with_gradients
from torch.nn import functional as F

from mmfoundation.ops import PSAMask


def by_sliding(input, psa_type, mask_size):
    """Lay each pixel's mask over the map; negative padding crops it."""
    height, width = input.shape[2:]
    masks, planes = input.unflatten(1, mask_size), []
    for y, x in itertools.product(range(height), range(width)):
        top, left = y - (mask_size[0] - 1) // 2, x - (mask_size[1] - 1) // 2
        margins = left, width - left - mask_size[1], top, height - top - mask_size[0]
        planes.append(F.pad(masks[..., y, x], margins))
    if psa_type == "distribute":
        return torch.stack(planes, 1)
    return torch.stack(planes, 3).reshape(len(input), -1, height, width)


class TestPSAMask(LayerContract):
    def example(self):
        return PSAMask("distribute"), torch.randn(2, 5 * 7, 3, 4, requires_grad=True)


@pytest.mark.parametrize("psa_type", ["collect", "distribute"])
@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_strides_and_dtypes(device, seed, psa_type):
    pick = random.Random(seed).choice
    size = pick([1, 2, 5, 8]), pick([1, 4, 7, 37])
    input = sprinkled(torch.randn(pick([1, 2]), size[0] * size[1], pick([1, 3]), pick([1, 4, 18])))
    input = relaid(input.to(device, pick(FLOATS)), pick(["reversed", "gaps", "channels_last", None]))
    assert_matches(PSAMask(psa_type, size), lambda x: by_sliding(x, psa_type, size), input.requires_grad_())


@only_on("cpu")
def test_work_that_is_split_between_threads(device):
    input = torch.randn(2, 21 * 23, 11, 12, requires_grad=True)
    wanted = with_gradients(by_sliding, input, "collect", (21, 23))
    torch.testing.assert_close(with_gradients(PSAMask("collect"), input), wanted, rtol=0, atol=0)


@only_on("cpu", "simt")
@pytest.mark.unsanitized
def test_offsets_past_32_bits(device):
    near = torch.randn(2, 9, 2, 3).half()
    far = torch.empty_strided(near.shape, (2**31 + 8, 6, 3, 1), dtype=near.dtype).copy_(near)
    assert torch.equal(PSAMask("collect", 3)(far), by_sliding(near, "collect", (3, 3)))


@pytest.mark.parametrize("shape", [(0, 9, 2, 3), (2, 9, 0, 3), (2, 9, 2, 0)])
def test_empty_inputs(device, shape):
    output, grad = with_gradients(
        PSAMask("collect", 3), torch.zeros(shape, device=device, requires_grad=True)
    )
    assert (output.shape, grad.shape) == ((shape[0], shape[2] * shape[3], *shape[2:]), shape)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="psa_type must be one of"):
        PSAMask("gather")
    with pytest.raises(ValueError, match=r"input must have the shape \(N, 9, H, W\), but got \(1, 8, 2, 2\)"):
        PSAMask("collect", 3)(torch.zeros(1, 8, 2, 2))
