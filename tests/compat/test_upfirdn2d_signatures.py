import pytest
import torch

from mmfoundation.compat import version

X, ONE = torch.ones(1, 1, 1, 1), torch.ones(1, 1)
BEFORE_AND_AFTER, X_AND_Y = [[0, 0], [0, 1]], [[0, 1, 0]]


@pytest.mark.parametrize(("release", "unnamed"), [("1.7.0", BEFORE_AND_AFTER), ("2.1.0", X_AND_Y)])
def test_two_pads_go_by_their_keyword_or_else_by_the_generation(monkeypatch, release, unnamed):
    from mmcv.ops import upfirdn2d
    from mmcv.ops.upfirdn2d import upfirdn2d as from_its_module

    monkeypatch.setattr(version, "_CHOSEN", release)
    assert from_its_module is upfirdn2d
    assert upfirdn2d(X, ONE, pad=(1, 0))[0, 0].tolist() == BEFORE_AND_AFTER
    assert upfirdn2d(X, kernel=ONE, pad=(1, 1, 0, 0))[0, 0].tolist() == X_AND_Y
    assert upfirdn2d(X, filter=ONE, padding=(1, 0))[0, 0].tolist() == X_AND_Y
    assert upfirdn2d(X, ONE, 1, 1, (1, 0))[0, 0].tolist() == unnamed
    assert upfirdn2d(X, ONE, 1, 1, (1, 0), gain=1)[0, 0].tolist() == X_AND_Y


def test_the_convolutions_of_the_gan_ops_are_torchs():
    from mmcv.ops import conv2d_gradfix, conv_transpose2d

    assert (conv2d_gradfix.conv2d, conv_transpose2d) == (torch.conv2d, torch.conv_transpose2d)
