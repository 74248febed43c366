"""Polygons in plain PyTorch, for the references. `mmf/polygon.h` explains the method."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

__all__ = [
    "Polygons",
    "convex_hulls",
    "cross",
    "fraction",
    "near_pairs",
    "quadrilaterals",
    "rectangles",
    "shared_area",
    "shared_depth",
    "widened",
]

_PAIRS_AT_ONCE = 8192


class Polygons(NamedTuple):
    """N polygons that turn from the x axis towards the y axis. One that is no polygon lies at NaN."""

    origins: Tensor  # (N, 1, 2)
    corners: Tensor  # (N, K, 2), relative to the origins.
    areas: Tensor  # (N,)

    def at(self, indices: Tensor) -> "Polygons":
        return Polygons(*(part[indices] for part in self))


def widened(tensor: Tensor) -> Tensor:
    """In float64, where the device has it."""
    return tensor.to(torch.float32 if tensor.device.type == "mps" else torch.float64)


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def fraction(part: Tensor, whole: Tensor) -> Tensor:
    """Zero, and never NaN, where there is no part."""
    return (part / whole.where(part > 0, 1)).where(part > 0, 0)


def rectangles(boxes: Tensor) -> Polygons:
    """From (N, 5) rows of x, y, width, height and angle."""
    valid = boxes.isfinite().all(1, keepdim=True) & (boxes[:, 2:4] > 0).all(1, keepdim=True)
    boxes = widened(boxes).where(valid, 0)  # So that no NaN reaches a gradient.
    width, height, angle = boxes[:, 2:].split(1, 1)
    u = torch.cat([angle.cos(), angle.sin()], 1) * width / 2
    v = torch.cat([-angle.sin(), angle.cos()], 1) * height / 2
    corners = torch.stack([-u - v, u - v, u + v, v - u], 1)
    return Polygons(boxes[:, :2].where(valid, math.nan)[:, None], corners, (width * height)[:, 0])


def quadrilaterals(rows: Tensor) -> Polygons:
    """From (N, 8) rows of corners that go round either way. If two edges cross, they are untwisted."""
    origins, corners = _from_first_point(rows)

    def straddled(p: int, q: int, r: int, s: int) -> Tensor:
        from_p = corners - corners[:, p, None]
        return cross(from_p[:, q], from_p[:, r]) * cross(from_p[:, q], from_p[:, s]) < 0

    def reordered(condition: Tensor, *order: int) -> Tensor:
        return corners[:, order].where(condition[:, None, None], corners)

    corners = reordered(straddled(0, 1, 2, 3) & straddled(2, 3, 0, 1), 0, 2, 1, 3)
    corners = reordered(straddled(1, 2, 3, 0) & straddled(3, 0, 1, 2), 0, 1, 3, 2)
    corners = reordered(_area(corners) < 0, 0, 3, 2, 1)
    return Polygons(origins, corners, _area(corners))


def convex_hulls(rows: Tensor) -> Polygons:
    """From (N, 2K) rows of points. A hull starts at the least x, then y. That corner fills spare places."""
    origins, points = _from_first_point(rows)
    fixed = points.detach()
    x, y = fixed.unbind(2)
    sources = [y.where(x == x.amin(1, keepdim=True), math.inf).argmin(1)[:, None, None]]
    here = start = fixed.take_along_dim(sources[0], 1)
    heading = torch.cat([torch.zeros_like(start[..., :1]), -torch.ones_like(start[..., :1])], 2)
    closed = torch.zeros_like(sources[0], dtype=torch.bool)
    for _ in range(points.size(1) - 1):  # Gift wrapping: go on to the point that takes the least turn.
        ways = fixed - here
        turns = cross(heading, ways).abs().atan2((heading * ways).sum(2))
        nearest = turns.where(ways.any(2), math.inf).argmin(1)[:, None, None]
        here, heading = fixed.take_along_dim(nearest, 1), ways.take_along_dim(nearest, 1)
        closed = closed | (here == start).all(2, keepdim=True)
        sources.append(sources[0].where(closed, nearest))
    corners = points.take_along_dim(torch.cat(sources, 1), 1)
    return Polygons(origins, corners, _area(corners).clamp(min=0))


def near_pairs(first: Polygons, second: Polygons) -> list[tuple[Tensor, ...]]:
    """The rows and columns of the pairs whose bounds touch, in batches that bound the memory."""
    a, b = (each.origins + each.corners for each in (first, second))
    near = (a.amin(1)[:, None] <= b.amax(1)) & (b.amin(1) <= a.amax(1)[:, None])
    return [pairs.unbind(1) for pairs in near.all(2).nonzero().split(_PAIRS_AT_ONCE)]


def shared_area(first: Polygons, second: Polygons) -> Tensor:
    """The area that each pair of rows shares, with first and second derivatives."""
    shift = (first.origins - second.origins) / 2
    placed = shift.isfinite().all(2, keepdim=True)
    a, b = (first.corners + shift).where(placed, 0), (second.corners - shift).where(placed, 0)
    radius_a, radius_b = (each.corners.detach().abs().amax((1, 2)) for each in (first, second))
    negligible = 16 * torch.finfo(a.dtype).eps * (radius_a + radius_b) * radius_a.minimum(radius_b)

    area = _area_between_edges(a.detach(), b.detach())
    overlaps = area > negligible
    area = area.minimum(first.areas.minimum(second.areas).detach())
    for own, other in ((a, b), (b, a)) if a.requires_grad or b.requires_grad else ():
        # Autograd would miss upright edges. This adds zero, with the derivatives of the trapezoid rule.
        slopes = _shared_area_slopes(own, other, negligible)
        area = area + ((own - own.detach()) * (slopes + slopes.detach())).sum((1, 2)) / 2
    return area.where(overlaps, 0)


def shared_depth(z1: Tensor, depth1: Tensor, z2: Tensor, depth2: Tensor) -> Tensor:
    """The length that two intervals share, from their centres and lengths."""
    apart = z1 - z2
    shared = (depth1 + apart).minimum(depth2 - apart) + (depth1 - apart).minimum(depth2 + apart)
    return (shared / 2).clamp(min=0)


def _from_first_point(rows: Tensor) -> tuple[Tensor, Tensor]:
    valid = rows.isfinite().all(1)[:, None, None]
    points = widened(rows).unflatten(1, (-1, 2)).where(valid, 0)
    return points[:, :1].where(valid, math.nan), points - points[:, :1]


def _area(corners: Tensor) -> Tensor:
    return cross(corners, corners.roll(-1, 1)).sum(1) / 2


def _area_between_edges(a: Tensor, b: Tensor) -> Tensor:
    edges = (a[:, :, None], a.roll(-1, 1)[:, :, None]), (b[:, None], b.roll(-1, 1)[:, None])
    (p, q), (r, s) = ((start[..., 0], end[..., 0]) for start, end in edges)
    left, right = p.minimum(q).maximum(r.minimum(s)), p.maximum(q).minimum(r.maximum(s))

    def gap_at(x: Tensor) -> Tensor:
        y1, y2 = (
            start[..., 1] + (x - start[..., 0]) * ((end - start)[..., 1] / (end - start)[..., 0])
            for start, end in edges
        )
        return y1 - y2

    first, last = gap_at(left), gap_at(right)
    total = first.abs() + last.abs()
    twice = (right - left).clamp(min=0) * (total + 2 * (first * last).clamp(max=0) / total)
    return (twice.nan_to_num(0) * (p - q).sign() * (s - r).sign()).sum((1, 2)) / 4


def _shared_area_slopes(own: Tensor, other: Tensor, negligible: Tensor) -> Tensor:
    edges = own.roll(-1, 1) - own
    squares = edges.square().sum(2, keepdim=True)
    ways = other[:, None] - own[:, :, None]
    along = (edges[:, :, None] * ways).sum(3) / squares.where(squares > 0, 1)
    across = cross(edges[:, :, None], ways)
    across = across.where(across.abs() > negligible[:, None, None], 0)
    entering = (across.sign() - across.roll(-1, 2).sign()).detach() / 2
    share = across / (across - across.roll(-1, 2)).where(entering != 0, 1)
    at = along.lerp(along.roll(-1, 2), share).clamp(0, 1)
    inside, moment = (-(entering * each).sum(2, keepdim=True) for each in (at, at * at / 2))
    outwards = torch.stack([edges[..., 1], -edges[..., 0]], 2)
    return outwards * (inside - moment) + (outwards * moment).roll(1, 1)
