import pytest
import torch
from layer_testing import LayerContract
from torch.nn import functional as F

from mmfoundation.ops.layers.merge_cells import ConcatCell, GlobalPoolingCell, SumCell


def levels(batch=2):
    return torch.randn(batch, 4, 6, 8, requires_grad=True), torch.randn(batch, 4, 3, 4, requires_grad=True)


class TestSumCell(LayerContract):
    def example(self):
        return SumCell(4, 5), *levels()


class TestConcatCell(LayerContract):
    def example(self):
        return ConcatCell(4, 5), *levels(), (2, 3)


class TestGlobalPoolingCell(LayerContract):
    def example(self):
        return GlobalPoolingCell(with_out_conv=False, upsample_mode="bilinear"), *levels()


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_the_smaller_map_grows_before_the_join(mode):
    large, small = levels()
    grown = F.interpolate(small, scale_factor=2, mode=mode)
    wanted = {
        SumCell: large + grown,
        ConcatCell: torch.cat([large, grown], 1),
        GlobalPoolingCell: grown + F.adaptive_avg_pool2d(grown, 1).sigmoid() * large,
    }
    for cell, joined in wanted.items():
        torch.testing.assert_close(cell(4, 4, with_out_conv=False, upsample_mode=mode)(large, small), joined)
    torch.testing.assert_close(
        SumCell(4, 4, with_out_conv=False, upsample_mode=mode)(small, large), large + grown
    )


def test_a_map_shrinks_by_max_pooling_after_padding_with_zeros():
    x = -torch.arange(1.0, 8).expand(1, 1, 2, 7)
    assert SumCell(1, 1, with_out_conv=False)(x, 0 * x, [1, 3]).flatten().tolist() == [0, -3, 0]


def test_convolutions_surround_the_join():
    cell = ConcatCell(
        4, 4, with_input1_conv=True, out_conv_cfg=dict(kernel_size=1), out_norm_cfg=dict(type="BN")
    )
    assert [name for name, _ in cell.named_parameters()] == [
        *("out_conv.conv.weight", "out_conv.bn.weight", "out_conv.bn.bias"),
        *("input1_conv.conv.weight", "input1_conv.conv.bias"),
    ]
    x1, x2 = torch.randn(2, 2, 4, 3, 3)
    joined = torch.cat([cell.input1_conv.conv(x1).relu(), x2], 1)
    torch.testing.assert_close(cell(x1, x2), cell.out_conv.bn(cell.out_conv.conv(joined.relu())))


@pytest.mark.parametrize("cell", [SumCell, ConcatCell, GlobalPoolingCell])
def test_an_empty_batch(cell):
    assert cell(4, 5)(*levels(batch=0), (4, 4)).shape == (0, 5, 4, 4)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="upsample_mode must be one of"):
        SumCell(4, 4, upsample_mode="bicubic")
    with pytest.raises(ValueError, match="must be given its input and output channels"):
        GlobalPoolingCell()
    with pytest.raises(ValueError, match=r"x2 must have the shape \(2, 4, H, W\)"):
        SumCell(4, 4)(levels(2)[0], levels(1)[0])
