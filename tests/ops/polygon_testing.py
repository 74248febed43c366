"""An oracle for polygons that shares no method with the product, and pairs that are hard for any."""

import math
from fractions import Fraction

import numpy as np
import shapely
import torch

from mmfoundation.ops import _native, _op

exactly = np.vectorize(Fraction, otypes=[object])


def by_reference(monkeypatch):
    """Have the ops run as on a device without kernels."""
    monkeypatch.setitem(_native.OWN.chosen, "cpu", None)
    monkeypatch.setattr(_op.Op, "_warn_of_fallback", lambda *_: None)


def corners_of(boxes, origins=0, number=np.asarray):
    """(N, 4, 2) corners, less `origins`. With `number=exactly`, only the sine and cosine are rounded."""
    boxes = boxes.double().numpy()
    x, y, width, height = number(boxes[:, :4]).T[..., None]
    cosine, sine = number(np.cos(boxes[:, 4:])), number(np.sin(boxes[:, 4:]))
    u, v = width * [-1, 1, 1, -1] / 2, height * [-1, -1, 1, 1] / 2
    centres = np.stack([x, y], 2) - number(origins)
    return centres + np.stack([u * cosine - v * sine, u * sine + v * cosine], 2)


def quads_of(boxes):
    return torch.from_numpy(corners_of(boxes)).flatten(1).to(boxes.dtype)


def _cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def area_of(polygons):
    return _cross(polygons, np.roll(polygons, -1, 1)).sum(1) / 2


def clipped(polygons, windows):
    """Sutherland and Hodgman's clipping by convex windows, in the arithmetic of the arrays."""
    for start, end in zip(windows.swapaxes(0, 1), np.roll(windows, -1, 1).swapaxes(0, 1), strict=True):
        heights = _cross((end - start)[:, None], polygons - start[:, None])
        inside = heights >= 0
        crosses = inside != np.roll(inside, -1, 1)
        shares = heights / np.where(crosses, heights - np.roll(heights, -1, 1), 1)
        crossings = polygons + shares[..., None] * (np.roll(polygons, -1, 1) - polygons)
        points = np.stack([polygons, crossings], 2).reshape(len(polygons), -1, 2)
        wanted = np.stack([inside, crosses], 2).reshape(len(polygons), -1)
        order = np.argsort(~wanted, axis=1, kind="stable")[:, : max(wanted.sum(1).max(), 1)]
        order = np.where(np.take_along_axis(wanted, order, 1), order, order[:, :1])
        polygons = np.take_along_axis(points, order[..., None], 1)
    return polygons


def overlaps_of(a, b):
    """The IoU and the IoF of convex corners that turn from x towards y."""
    shared = area_of(clipped(a, b)) * (area_of(a) > 0) * (area_of(b) > 0)
    wholes = area_of(a) + area_of(b) - shared, area_of(a)
    return [torch.from_numpy((shared / np.where(each > 0, each, 1)).astype(float)) for each in wholes]


def box_overlaps_of(a, b, number=np.asarray):
    origins = a[:, None, :2].double().numpy()
    return overlaps_of(corners_of(a, origins, number), corners_of(b, origins, number))


def shapes_of(rows):
    """shapely's polygons, from rotated boxes or from corners."""
    return shapely.polygons(corners_of(rows) if rows.size(1) == 5 else rows.double().view(-1, 4, 2).numpy())


def shapely_iou(a, b):
    shared = shapely.area(shapely.intersection(a, b))
    return torch.from_numpy(shared / (shapely.area(a) + shapely.area(b) - shared))


def greedy(overlaps, scores, threshold, labels=None):
    clashes = overlaps > threshold
    clashes = (clashes if labels is None else clashes & (labels[:, None] == labels)).numpy()
    kept = []
    for i in scores.argsort(descending=True, stable=True).tolist():
        if not clashes[i, kept].any():
            kept.append(i)
    return kept


def random_rotated(count, extent=100.0, largest=40.0):
    return torch.rand(count, 5) * torch.tensor([extent, extent, largest, largest, 14]) + torch.tensor(
        [0, 0, 1, 1, -7]
    )


def random_quads(count, extent=100.0, largest=40.0):
    """Simple, often concave, and going round either way."""
    angles = math.pi / 2 * (torch.arange(4) + torch.rand(count, 4) + 4 * torch.rand(count, 1))
    spokes = torch.polar(largest * (0.05 + torch.rand(count, 4)) / 2, angles * torch.randn(count, 1).sign())
    return (torch.view_as_real(spokes) + extent * torch.rand(count, 1, 2)).flatten(1)


def _moved(boxes, along, across):
    cosine, sine = boxes[:, 4].cos(), boxes[:, 4].sin()
    shift = torch.stack([along * cosine - across * sine, along * sine + across * cosine], 1)
    return torch.cat([boxes[:, :2] + shift, boxes[:, 2:]], 1)


def _nested(boxes):
    """Smaller, and most often with an edge or a corner on the outline."""
    sides = boxes[:, 2:4] * torch.rand(len(boxes), 2)
    flush = (boxes[:, 2:4] - sides) / 2 * torch.randint(-1, 2, sides.shape)
    return _moved(torch.cat([boxes[:, :2], sides, boxes[:, 4:]], 1), *flush.T)


RELATIONS = {
    "equal": lambda b: b,
    "one ulp apart": lambda b: b.float().nextafter(b.float() + 1e9 * torch.randint(-1, 2, b.shape)),
    "half-turned": lambda b: b + torch.tensor([0, 0, 0, 0, math.pi]),
    "sides swapped": lambda b: b[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, math.pi / 2]),
    "a little wider": lambda b: b + b * torch.tensor([0, 0, 1 / 128, 0, 0]),
    "slid": lambda b: _moved(b, b[:, 2] * torch.rand(len(b)), 0),
    "touching": lambda b: _moved(b, b[:, 2] * torch.randint(3, (len(b),)) / 2, b[:, 3]),
    "nested": _nested,
    "perturbed": lambda b: (
        b + 0.1 * torch.randn(b.shape) * torch.cat([b[:, [2, 3, 2, 3]], b[:, 4:] * 0 + 1], 1)
    ),
    "one collapsed": lambda b: (
        b
        * torch.tensor([[1, 1, 1e-8, 7, 1], [1, 1, 1e-8, 1e-8, 1], [1, 1, 0, 1, 1]])[
            torch.randint(3, (len(b),))
        ]
    ),
}
SETTINGS = {
    "in an image": lambda b: b,
    "scaled by 1e-5": lambda b: b * torch.tensor([1e-5] * 4 + [1]),
    "near 500,000": lambda b: b + torch.tensor([5e5, 5e5, 0, 0, 0]),
    "collapsed": lambda b: torch.cat([b[:, :2], b[:, 2:3] * 7, b[:, 3:4] * 0 + 1e-6, b[:, 4:]], 1),
}


def hard_pairs(count, setting, relations=tuple(RELATIONS)):
    """`count` float32 pairs in each relation. They start from whole numbers, and some stand upright."""
    centres, sides = torch.randint(1024, (count, 2)), torch.randint(4, 300, (count, 2))
    angles = torch.randint(-314, 315, (count, 1)) / 100
    angles[::5] = torch.randint(-2, 3, angles[::5].shape) * math.pi / 2
    boxes = SETTINGS[setting](torch.cat([centres, sides, angles], 1)).double()
    others = [RELATIONS[name](boxes).float() for name in relations]
    return boxes.float().repeat(len(others), 1), torch.cat(others)
