"""Resampling by its definition, one tap at a time, and a way to see that only kernels run."""

import torch

from mmfoundation.ops.kit import declared_ops


def by_definition(x, filter, up=(1, 1), down=(1, 1), pads=(0, 0, 0, 0), flip=False, gain=1):
    """In float64: each tap adds a matrix product that picks, for every pixel, the sample under it."""
    filter = torch.ones(1, 1).double() if filter is None else filter.double()
    filter = filter.outer(filter) if filter.ndim == 1 else filter

    def picks(axis):
        samples, taps, before = x.shape[3 - axis], filter.shape[1 - axis], pads[2 * axis]
        starts = torch.arange(0, samples * up[axis] + before + pads[2 * axis + 1] - taps + 1, down[axis])
        under = torch.arange(taps) if flip else taps - 1 - torch.arange(taps)
        return (starts[:, None] + under[:, None, None] == before + up[axis] * torch.arange(samples)).double()

    rows = torch.einsum("nchw,iyh->nciyw", x.double(), picks(1))
    return gain * torch.einsum("nciyw,ixw->ncyx", rows, torch.einsum("ij,jxw->ixw", filter, picks(0)))


def penalty_gradients(function, x, *parameters):
    """The gradients of R1, the squared norm of a gradient."""
    (slopes,) = torch.autograd.grad(function(x, *parameters).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(slopes.square().sum(), [x, *parameters])


def forbid_references(monkeypatch):
    for name in "upfirdn2d", "bias_lrelu", "bias_lrelu_gradient", "filtered_lrelu":
        monkeypatch.setattr(type(declared_ops()[name]), "reference", None)
