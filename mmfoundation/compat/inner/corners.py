"""The steps of `diff_iou_rotated_2d` from which forks build losses of their own, such as GIoU and DIoU."""

import torch
from torch import Tensor

from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.rotated._polygons import Polygons, cross, quadrilaterals, shared_area

__all__ = ["box2corners", "oriented_box_intersection_2d"]

_NEGLIGIBLE = 1e-9  # Of an edge's length: a vertex this near to the edge lies on it.


def box2corners(box: Tensor) -> Tensor:
    """From (B, N, 5) rows of x, y, width, height and angle to (B, N, 4, 2) corners."""
    check_tensor("box", box, ("B", "N", 5))
    width, height, angle = box[..., 2:].split(1, -1)
    u = torch.cat([angle.cos(), angle.sin()], -1) * width / 2
    v = torch.cat([-angle.sin(), angle.cos()], -1) * height / 2
    return box[..., None, :2] + torch.stack([u + v, v - u, -u - v, u - v], -2)


def oriented_box_intersection_2d(corners1: Tensor, corners2: Tensor) -> tuple[Tensor, Tensor]:
    """What each pair of boxes shares, from their (B, N, 4, 2) corners. Both results have gradients.

    Returns:
        The (B, N) areas, and (B, N, 9, 2) outlines: the vertices in turn, the first one again, then zeros.
    """
    check_tensor("corners1", corners1, ("B", "N", 4, 2))
    check_tensor("corners2", corners2, corners1.shape, beside=corners1)
    first, second = (quadrilaterals(each.reshape(-1, 8)) for each in (corners1, corners2))
    pairs = corners1.shape[:2]
    areas, outlines = shared_area(first, second), _shared_outline(first, second)
    return areas.view(pairs).to(corners1.dtype), outlines.view(*pairs, 9, 2).to(corners1.dtype)


def _shared_outline(first: Polygons, second: Polygons) -> Tensor:
    vertices, clipper = first.corners, second.corners + (second.origins - first.origins)
    present = ((first.areas > 0) & (second.areas > 0))[:, None].expand(-1, 4)
    for start, edge in zip(clipper.split(1, 1), (clipper.roll(-1, 1) - clipper).split(1, 1), strict=True):
        vertices, present = _clip(vertices, present, start, edge)
    count = present.sum(1, keepdim=True)
    shown = (torch.arange(9, device=count.device) <= count) & (count >= 3)
    return (torch.cat([vertices, vertices[:, :1]], 1) + first.origins).where(shown[..., None], 0)


def _clip(vertices: Tensor, present: Tensor, start: Tensor, edge: Tensor) -> tuple[Tensor, Tensor]:
    """Keep what lies to the left of a line, which may add one vertex. The first fills the spare places."""
    depth = cross(edge, vertices - start)
    depth = depth.where(depth.abs() > _NEGLIGIBLE * edge.square().sum(2), 0)
    crosses = present & (depth * depth.roll(-1, 1) < 0)
    share = depth / (depth - depth.roll(-1, 1)).where(crosses, 1)
    candidates = torch.stack([vertices, vertices.lerp(vertices.roll(-1, 1), share[..., None])], 2)
    kept = torch.stack([present & (depth >= 0), crosses], 2).flatten(1)
    order = kept.argsort(dim=1, descending=True, stable=True)[:, : vertices.size(1) + 1]
    vertices, present = candidates.flatten(1, 2).take_along_dim(order[..., None], 1), kept.gather(1, order)
    return vertices.where(present[..., None], vertices[:, :1]), present
