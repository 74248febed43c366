import functools
import math

import pytest
import torch
import torchvision
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, sprinkled, with_gradients
from torch import nn
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.checkpoint import load_state_dict
from mmfoundation.cnn import ConvAWS2d, ConvModule, build_conv_layer
from mmfoundation.ops import deform_conv2d, modulated_deform_conv2d
from mmfoundation.ops._op import OPS
from mmfoundation.ops.deformable import _deform_conv

both_packs = pytest.mark.parametrize("pack", [ops.DeformConv2dPack, ops.ModulatedDeformConv2dPack])


@pytest.mark.parametrize(
    ("pack", "first_weights", "next_draw"),
    [  # As mmcv 1.7.1 gives them.
        (ops.DeformConv2dPack, [-0.0043225, 0.3097158], 0.8579),
        (ops.ModulatedDeformConv2dPack, [0.2312961, -0.2236256], 0.2475),
    ],
)
def test_a_seed_gives_the_weights_that_it_does_in_mmcv(pack, first_weights, next_draw):
    torch.manual_seed(0)
    assert pack(2, 2, 3).weight.flatten()[:2].tolist() == pytest.approx(first_weights, abs=1e-6)
    assert torch.rand(()).item() == pytest.approx(next_draw, abs=1e-4)


@pytest.mark.parametrize(
    ("pack", "method"),
    [(ops.DeformConv2dPack, "init_offset"), (ops.ModulatedDeformConv2dPack, "init_weights")],
)
def test_a_subclass_initialises_the_offsets_its_own_way(pack, method):
    def start_at_one(self):
        if hasattr(self, "conv_offset"):
            nn.init.ones_(self.conv_offset.bias)

    assert type("Shifted", (pack,), {method: start_at_one})(2, 2, 3).conv_offset.bias.eq(1).all()


def problem(
    shape, outputs, kernel=(3, 3), stride=1, padding=1, dilation=1, groups=1, deform_groups=1, **where
):
    """The arguments of modulated_deform_conv2d."""
    input, weight = torch.randn(shape), torch.randn(outputs, shape[1] // groups, *kernel)
    weight /= math.sqrt(max(math.prod(weight.shape[1:]), 1))
    size = F.conv2d(
        torch.empty(1, 1, *shape[2:]), torch.empty(1, 1, *kernel), None, stride, padding, dilation
    ).shape[2:]
    mask = torch.rand(shape[0], deform_groups * math.prod(kernel), *size)
    offset = 2 * torch.randn(shape[0], 2 * mask.size(1), *size)
    tensors = (t.to(**where).requires_grad_() for t in (input, offset, mask, weight, torch.randn(outputs)))
    return [*tensors, stride, padding, dilation, groups, deform_groups]


def by_torchvision(input, offset, mask, weight, bias, stride, padding, dilation, *_):
    return torchvision.ops.deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask)


def randomised(layer):
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.2)
    return layer


SHAPES = {
    "blocks-and-tiles": dict(shape=(1, 44, 13, 12), outputs=19, kernel=(2, 1), padding=0),
    "rgb": dict(shape=(3, 3, 7, 6), outputs=5, stride=2),
    "uneven": dict(
        shape=(2, 8, 6, 9), outputs=4, kernel=(2, 3), stride=(1, 2), padding=(2, 0), dilation=(3, 1)
    ),
    "groups": dict(shape=(2, 48, 3, 4), outputs=8, groups=4),
    "deform-groups": dict(shape=(2, 32, 3, 3), outputs=7, deform_groups=4),
    "crossed-groups": dict(shape=(2, 30, 3, 3), outputs=6, groups=2, deform_groups=3),
    "depthwise": dict(shape=(2, 5, 4, 5), outputs=5, kernel=(1, 1), padding=0, groups=5, deform_groups=5),
    "smaller-than-the-kernel": dict(shape=(35, 4, 2, 1), outputs=2),
}


@pytest.mark.parametrize("case", SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_matches_torchvision(device, case, dtype):
    assert_matches(
        modulated_deform_conv2d, by_torchvision, *problem(**SHAPES[case], device=device, dtype=dtype)
    )


def test_without_a_mask_matches_torchvision_at_any_im2col_step(device):
    input, offset, _, weight, *_ = problem((3, 8, 5, 4), 6, groups=2, deform_groups=2, device=device)
    assert_matches(
        lambda x, o, w: deform_conv2d(x, o, w, 1, 1, 1, 2, 2, False, 2),
        lambda x, o, w: torchvision.ops.deform_conv2d(x, o, w, padding=1),
        *(input, offset, weight),
    )


@pytest.mark.parametrize("seed", range(12))
def test_matches_the_reference_on_hostile_offsets(device, monkeypatch, seed):
    if seed % 5 < 3:
        monkeypatch.setattr(_deform_conv, "_SMALL_PRODUCT", 0)
    torch.manual_seed(seed)
    kernel, stride, dilation, sides, (groups, deform_groups) = torch.randint(1, 4, (5, 2)).tolist()
    shape = 2, groups * deform_groups * [1, 4, 9][seed % 3], sides[0] + 3, sides[1] + 3
    args = problem(shape, 3 * groups, kernel, stride, (2, 3), dilation, groups, deform_groups, device=device)
    args[0] = args[0].to(FLOATS[seed % 4])
    args[1] = sprinkled(
        args[1].where(args[1] > 0, args[1].round())
    )  # Whole offsets meet the map's very edge.
    args[:5] = (
        relaid(t, ["gaps", "channels_last", "shifted"][seed // 4]).detach().requires_grad_() for t in args[:5]
    )
    op = OPS["deform_conv"]
    for got, wanted in zip(with_gradients(op, *args), with_gradients(op.reference, *args), strict=True):
        assert got.dtype == wanted.dtype
        assert_close(got, wanted, torch.float32 if seed % 4 < 2 else args[0].dtype)


@only_on("simt", "cuda")
@pytest.mark.parametrize(("batch", "groups"), [(1, 2), (2, 1), (5, 2)])
@pytest.mark.parametrize("small_product", [0, math.inf])
def test_tiles_of_rows_and_of_images(device, monkeypatch, batch, groups, small_product):
    monkeypatch.setattr(_deform_conv, "_SMALL_PRODUCT", small_product)
    monkeypatch.setattr(_deform_conv, "_TILE_BYTES", 1)
    args = problem((batch, 8, 5, 3), 4, groups=groups, device=device)
    assert_matches(modulated_deform_conv2d, by_torchvision, *args)


@only_on("simt", "cuda")
@pytest.mark.unsanitized
@pytest.mark.parametrize("train", [False, True])
def test_the_launches_do_not_grow_with_the_size_or_the_groups(device, monkeypatch, train):
    def launches(batch, side, groups):
        args = problem((batch, 32, side, side), 64, groups=groups, device=device)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            with_gradients(modulated_deform_conv2d, *args) if train else modulated_deform_conv2d(*args)
        names = [event.name for event in profile.events()]
        kernels = [name for name in names if name.endswith(("_gather", "_scatter"))]
        return len(kernels), names.count("aten::bmm") + names.count("aten::convolution")

    monkeypatch.setattr(_deform_conv, "_SMALL_PRODUCT", 0)
    kernels, products = (2, 3) if train else (1, 1)
    assert launches(1, 4, 1)[0] == kernels
    assert launches(2, 8, 32) == (kernels, products)
    monkeypatch.setattr(_deform_conv, "_TILE_BYTES", 1)  # As if the maps were huge.
    for batch in 1, 2, 12:
        assert launches(batch, 8, 32) == (4 * kernels, 4 * products)


def test_nan_stays_in_its_group_and_is_not_read_from_outside(device):
    input = torch.tensor([math.nan, 1], device=device).view(1, 2, 1, 1)
    offset = torch.zeros(1, 2, 3, 3, device=device)
    output = deform_conv2d(input, offset, torch.ones(2, 1, 1, 1, device=device), padding=1, groups=2)
    assert_close(output, F.pad(input, (1, 1, 1, 1)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_positions_are_not_rounded_to_half(device, dtype):
    input = (torch.arange(4000, device=device) % 2).to(dtype).view(1, 1, 1, -1)
    offset = input.new_tensor([0, 0.25]).view(1, 2, 1, 1).expand(1, 2, 1, 2)
    output = deform_conv2d(input, offset, input.new_ones(1, 1, 1, 1), stride=3001)
    assert output.flatten().tolist() == [0.25, 0.75]


def test_oversized_offsets_and_masks_give_their_leading_elements(device):
    input, _, _, weight, *_ = problem((2, 4, 3, 4), 2, device=device)

    def as_in_dyhead(x, predicted, w):
        return modulated_deform_conv2d(x, predicted[:, :18], predicted[:, 18:].sigmoid(), w, padding=1)

    def by_hand(x, predicted, w):
        offset = torch.stack([image[:18].flatten()[: 18 * 12].view(18, 3, 4) for image in predicted])
        mask = torch.stack([image[18:].flatten()[: 9 * 12].view(9, 3, 4) for image in predicted])
        return torchvision.ops.deform_conv2d(x, offset, w, padding=1, mask=mask.sigmoid())

    assert_matches(as_in_dyhead, by_hand, input, torch.randn(2, 27, 6, 7).to(device).requires_grad_(), weight)


@pytest.mark.parametrize(("batch", "channels", "outputs"), [(0, 4, 2), (2, 0, 2), (2, 4, 0)])
def test_empty_inputs(device, batch, channels, outputs):
    args = problem((batch, channels, 3, 3), outputs, device=device)
    output, *grads = with_gradients(modulated_deform_conv2d, *args)
    assert torch.equal(output, args[4][:, None, None].expand(batch, outputs, 3, 3))
    for grad, arg in zip(grads[:4], args, strict=False):
        assert torch.equal(grad, torch.zeros_like(arg))


@only_on("cpu")
def test_no_bit_depends_on_the_thread_count(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    args, runs = problem((3, 96, 24, 30), 48), []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        runs.append(with_gradients(modulated_deform_conv2d, *args))
    torch.testing.assert_close(runs[1:], runs[:-1], rtol=0, atol=0)


@only_on("simt", "cuda")  # The CPU's kernels would copy it all.
@pytest.mark.unsanitized
def test_more_than_two_billion_elements(device):
    input = torch.empty(
        33, 64, 1024, 1024, dtype=torch.half, device=device, memory_format=torch.channels_last
    )
    input[:, :, :2, :2] = torch.arange(33, device=device).view(-1, 1, 1, 1)
    output = deform_conv2d(input, input.new_zeros(33, 2, 1, 1), input.new_ones(1, 64, 1, 1), stride=1024)
    assert output.flatten().tolist() == [64 * image for image in range(33)]


@only_on("cuda")
def test_tf32_follows_the_switch_of_the_plain_convolution(device, monkeypatch):
    args = problem((2, 64, 32, 32), 64, device=device)
    exact = by_torchvision(*(arg.double() if torch.is_tensor(arg) else arg for arg in args))
    for allowed, tolerance in [(False, 2e-5), (True, 5e-3)]:
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
        assert (modulated_deform_conv2d(*args) - exact).abs().max() < tolerance


@pytest.mark.parametrize(("name", "factor"), [("DCN", 1), ("DCNv2", 0.5)])
def test_a_fresh_pack_from_a_config_is_a_plain_convolution(name, factor):
    with pytest.warns(DeprecationWarning, match="deform_groups"):
        block = ConvModule(4, 6, 3, 2, 2, 2, 2, False, dict(type=name, deformable_groups=2), act_cfg=None)
    x = torch.randn(2, 4, 7, 8)
    assert_close(block(x), factor * F.conv2d(x, block.conv.weight, None, 2, 2, 2, 2))
    assert list(block.conv.state_dict()) == ["weight", "conv_offset.weight", "conv_offset.bias"]
    assert "groups=2, deform_groups=2, bias=False" in repr(block)


def test_the_modulated_pack_predicts_offsets_and_then_the_mask():
    layer, x = randomised(ops.ModulatedDeformConv2dPack(4, 3, 3, deform_groups=2)), torch.randn(2, 4, 5, 5)
    predicted = layer.conv_offset(x)
    mask = predicted[:, 36:].sigmoid()
    assert_close(
        layer(x), torchvision.ops.deform_conv2d(x, predicted[:, :36], layer.weight, layer.bias, mask=mask)
    )
    layer.init_weights()
    assert not layer.conv_offset(x).any()


@both_packs
def test_packs_take_channels_last_an_empty_batch_and_autocast(device, pack):
    layer, x = randomised(pack(2, 2, 3, padding=1)).to(device), torch.rand(2, 2, 5, 5, device=device)
    wanted = layer(x)
    assert layer(x[:0]).shape == (0, 2, 5, 5)
    with torch.autocast(device.type, torch.bfloat16):
        halved = layer(x)
    assert halved.dtype == torch.bfloat16
    assert_close(halved, wanted)
    output = layer.to(memory_format=torch.channels_last)(relaid(x, "channels_last"))
    assert output.is_contiguous(memory_format=torch.channels_last)
    assert_close(output, wanted)


@both_packs
def test_checkpoints_with_the_offsets_beside_the_layer_load(pack):
    trained, fresh = (nn.ModuleDict({"conv2": randomised(pack(2, 2, 3))}) for _ in range(2))
    old = {key.replace(".conv_offset", "_offset"): value for key, value in trained.state_dict().items()}
    load_state_dict(fresh, old, strict=True)
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict())


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_the_pack_compiles_with_dynamic_shapes(device):
    layer = randomised(ops.ModulatedDeformConv2dPack(4, 3, 3, padding=1)).to(device)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for side in (5, 7):
        x = torch.randn(2, 4, side, side + 1, device=device, requires_grad=True)
        torch.testing.assert_close(with_gradients(compiled, x), with_gradients(layer, x))


@pytest.mark.parametrize("use_deform", [False, True])
def test_switchable_convolution_starts_as_its_base_and_can_switch_to_the_wide_one(use_deform):
    layer = build_conv_layer(dict(type="SAC", use_deform=use_deform), 4, 6, 3, stride=2, padding=1, groups=2)
    base, x = ConvAWS2d(4, 6, 3, 2, 1, groups=2, bias=False), torch.randn(2, 4, 9, 8)
    base.weight = layer.weight
    assert_close(layer(x), base(x))

    nn.init.constant_(layer.switch.bias, 0.25)
    nn.init.normal_(layer.weight_diff)
    randomised(layer.pre_context), randomised(layer.post_context)
    shifted = x + layer.pre_context(F.adaptive_avg_pool2d(x, 1))
    wide = F.conv2d(shifted, base.effective_weight() + layer.weight_diff, None, 2, 3, 3, 2)
    blend = 0.25 * base(shifted) + 0.75 * wide
    assert_close(layer(x), blend + layer.post_context(F.adaptive_avg_pool2d(blend, 1)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(input=torch.ones(4, 5, 5)), r"input must have the shape \(N, C, H, W\)"),
        (dict(input=torch.ones(1, 4, 2, 5)), r"the output would be \(0, 3\)"),
        (
            dict(offset=torch.ones(1, 18, 2, 9)),
            r"offset must have the shape \(1, 18, 3, 3\), but got \(1, 18, 2, 9\)",
        ),
        (dict(mask=torch.ones(1, 10, 3, 3)), r"mask must have the shape \(1, 9, 3, 3\)"),
        (dict(weight=torch.ones(2, 3, 3, 3)), r"weight must have the shape \(2, 4, 3, 3\)"),
        (dict(bias=torch.ones(3)), "bias"),
        (dict(stride=0), "stride"),
        (dict(padding=-1), "padding"),
        (dict(dilation=(1, 0)), "dilation"),
        (dict(groups=4), "groups must divide the 4 input and 2 output channels"),
        (dict(deform_groups=0), "deform_groups"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = dict(zip(["input", "offset", "mask", "weight"], problem((1, 4, 5, 5), 2, padding=0), strict=False))
    with pytest.raises(ValueError, match=message):
        modulated_deform_conv2d(**good | change)


def test_the_plain_layer_refuses_a_bias_and_oversized_offsets():
    with pytest.raises(ValueError, match="bias must be False"):
        ops.DeformConv2d(1, 1, 1, bias=True)
    with pytest.raises(ValueError, match="offset must have the shape"):
        ops.DeformConv2d(1, 1, 1)(torch.ones(1, 1, 2, 2), torch.ones(1, 2, 3, 3))
