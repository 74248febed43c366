"""Changes to a config of mmdet3d's that make its step take seconds."""

from typing import Any

from scenes.cropping import crop

from mmfoundation.compat.models import dicts_in
from sweeps.shrinking import keep_few_boxes, shrink

_WIDTH = 32
#: By key, the most neighbours of a point, proposals and key points.
_MOST = dict(num_samples=4, num_sample=4, nms_post=16, max_num=32, num_keypoints=256)


def make_small(cfg: Any) -> None:
    crop(cfg)
    _keep_few_proposals(cfg.model)
    _narrow_for_images(cfg.model)
    for part in dicts_in([cfg[key] for key in cfg]):
        kind = part.get("type", "")
        part.update({key: _at_most(most, part[key]) for key, most in _MOST.items() if key in part})
        if kind in ("PointSample", "IndoorPointSample"):
            part["num_points"] = _at_most(4096, part["num_points"])
        elif kind.startswith("PointNet2SA"):
            part["num_points"] = _at_most(1024, part["num_points"])
        elif kind == "AffineResize":  # Other images stay large, since the cameras' matrices go by their size.
            shrink(part, {"img_scale"})
        if "n_voxels" in part:
            part["n_voxels"] = [16, 16, part["n_voxels"][2]]
        if part.get("mode") == "slide":
            part.update(sample_rate=1.0, block_size=4.0, batch_size=2)


def _keep_few_proposals(model: Any) -> None:
    unlimited = [part for part in dicts_in(model) if part.get("score_thr", 0) is None]
    keep_few_boxes(model)
    for part in unlimited:  # PointRCNN's proposals fail with any least score.
        part["score_thr"] = None


def _narrow_for_images(model: Any) -> None:
    for prefix in "", "img_":
        backbone, neck = model.get(f"{prefix}backbone"), model.get(f"{prefix}neck")
        if backbone and neck and backbone.type.endswith("ResNet") and backbone.depth >= 50:
            backbone.update(depth=50, base_channels=8, stem_channels=8)
            neck.in_channels = [channels // 8 for channels in neck.in_channels]
    if "neck_3d" in model:
        model.neck.out_channels = model.neck_3d.in_channels = _WIDTH
        if "voxel_size" in model:  # Its volume has no `n_voxels`, and its neck takes only one height.
            model.voxel_size = 5, 5, model.voxel_size[2]
    elif model.type == "FCOSMono3D":
        head = model.bbox_head
        head.update({key: _at_most(_WIDTH, head[key]) for key in head if key.endswith("_branch")})
        model.neck.out_channels = head.in_channels = head.feat_channels = _WIDTH


def _at_most(most: int, counts: Any) -> Any:
    if isinstance(counts, list | tuple):
        return type(counts)(_at_most(most, count) for count in counts)
    return min(counts, most)
