import random

import pytest
import torch
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, sprinkled, with_gradients
from torch.nn import functional as F

from mmfoundation.cnn import build_upsample_layer
from mmfoundation.ops import CARAFE, CARAFENaive, CARAFEPack, carafe, carafe_naive


def by_unfolding(features, masks, side, groups, scale):
    batch, _, height, width = features.shape
    taps = F.unfold(features.double(), side, padding=side // 2).view(batch, -1, height, width)
    taps = taps.repeat_interleave(scale, 2).repeat_interleave(scale, 3).unflatten(1, (groups, -1, side**2))
    return (taps * masks.double().unflatten(1, (groups, 1, -1))).sum(3).flatten(1, 2).to(features.dtype)


def arguments(shape, side, groups, scale, device, dtype=torch.float32, mask_dtype=None):
    batch, _, height, width = shape
    masks = torch.randn(batch, groups * side**2, height * scale, width * scale) / side
    tensors = torch.randn(shape).to(device, dtype), masks.to(device, mask_dtype or dtype)
    return [*(tensor.requires_grad_() for tensor in tensors), side, groups, scale]


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_strides_and_dtypes(device, seed):
    pick = random.Random(seed).choice
    groups, side, scale = pick([1, 2, 3]), pick([1, 3, 5, 5, 7]), pick([1, 2, 2, 3, 4])
    shape = pick([1, 2]), groups * pick([1, 3, 17]), pick([1, 2, 9]), pick([1, 3, 8])
    args = arguments(shape, side, groups, scale, device, pick(FLOATS), pick(FLOATS))
    args[:2] = (relaid(each, pick(["reversed", "gaps", "shifted", "channels_last"])) for each in args[:2])
    assert_matches(carafe, by_unfolding, *args)


@pytest.mark.parametrize("width", [14, 15, 30, 31, 57])
def test_widths_around_those_of_cuda_strips(device, width):
    assert_matches(carafe, by_unfolding, *arguments((2, 4, 5, width), 5, 2, 2, device))


@pytest.mark.parametrize("shape", [(1, 147, 2, 9), (1, 2, 43, 3)], ids=["many channels", "many bands"])
def test_work_that_is_split(device, shape):
    assert_matches(carafe, by_unfolding, *arguments(shape, 5, 1, 2, device))


@pytest.mark.parametrize("side", [3, 5])
def test_a_nan_feature_spoils_only_its_neighbourhood(device, side):
    features, *rest = arguments((1, 3, 12, 33), side, 1, 2, device)
    features = sprinkled(features.detach(), [float("nan")], share=0.01).requires_grad_()
    assert_matches(carafe, by_unfolding, features, *rest)


def test_the_centre_tap_alone_is_nearest_upsampling(device):
    features, masks = torch.randn(1, 3, 4, 5, device=device), torch.zeros(1, 25, 8, 10, device=device)
    masks[:, 12] = 1
    assert torch.equal(CARAFE(5, 1, 2)(features, masks), F.interpolate(features, scale_factor=2))
    assert (carafe_naive, CARAFENaive) == (carafe, CARAFE)


@pytest.mark.parametrize("shape", [(0, 4, 3, 3), (2, 0, 3, 3), (2, 4, 0, 3), (2, 4, 3, 0)])
def test_empty_inputs(device, shape):
    args = arguments(shape, 5, 2, 2, device)
    output, grad_features, grad_masks = with_gradients(carafe, *args)
    assert output.shape == (*shape[:2], 2 * shape[2], 2 * shape[3])
    assert grad_features.shape == shape
    assert torch.equal(grad_masks, torch.zeros_like(args[1]))


@only_on("cpu", "simt")
@pytest.mark.unsanitized
@pytest.mark.parametrize("side", [3, 5])
def test_offsets_past_32_bits(device, side):
    near, *rest = arguments((1, 2, 3, 4), side, 1, 2, device, torch.float16)
    far = torch.empty_strided(near.shape, (1, 2**31 + 8, 4, 1), dtype=near.dtype).copy_(near.detach())
    assert_matches(carafe, lambda _, *others: by_unfolding(near.detach(), *others), far, *rest)


@only_on("cpu")
def test_thread_count_does_not_change_a_bit(device, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    args, runs = arguments((2, 20, 45, 9), 5, 1, 2, device), []
    for count in (1, 4):
        torch.set_num_threads(count)
        runs.append(with_gradients(carafe, *args))
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("sizes", "error", "message"),
    [
        ((4, 1, 2), ValueError, "kernel_size must be odd"),
        ((3, 3, 2), ValueError, "group_size must divide the 4 channels"),
        ((3, 0, 2), ValueError, "group_size must be between"),
        ((3, 1, 2.0), TypeError, "scale_factor must be an integer"),
        ((3, 1, 3), ValueError, r"masks must have the shape \(1, 9, 6, 6\), but got \(1, 9, 4, 4\)"),
    ],
)
def test_bad_arguments_are_named(sizes, error, message):
    with pytest.raises(error, match=message):
        carafe(torch.zeros(1, 4, 2, 2), torch.zeros(1, 9, 4, 4), *sizes)


@only_on("cpu", "cuda")
def test_pack_mixes_with_a_softmax_of_its_encoder(device):
    cfg = dict(type="carafe", up_kernel=3, up_group=2, encoder_dilation=2, compressed_channels=4)
    pack = build_upsample_layer(cfg, channels=6, scale_factor=2).to(device, torch.float64)
    assert isinstance(pack, CARAFEPack)
    assert pack.content_encoder.weight.std() < 0.002
    torch.nn.init.normal_(pack.content_encoder.weight)
    x = torch.randn(2, 6, 5, 4, device=device, dtype=torch.float64)
    logits = F.pixel_shuffle(pack.content_encoder(pack.channel_compressor(x)), 2)
    masks = torch.cat([group.softmax(1) for group in logits.chunk(2, 1)], 1)
    assert_close(pack(x), by_unfolding(x, masks, 3, 2, 2))
    assert pack(x[:0]).shape == (0, 6, 10, 8)


def test_the_pack_draws_as_many_random_numbers_as_mmcvs():
    torch.manual_seed(0)
    CARAFEPack(8, 2)
    assert torch.rand(1).item() == pytest.approx(0.814449, abs=1e-6)  # The next draw under mmcv 2.2.
