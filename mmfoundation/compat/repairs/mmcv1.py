"""Repairs to the repos that were written for mmcv 1, and to their forks."""

from mmfoundation.compat.repairs.repair import Repair

__all__ = ["REPAIRS"]


def _in_each_repo(modules: str) -> str:
    repos = ["mmcls", "mmdet", "mmpose", "mmrotate", "mmseg"]
    return " ".join(f"{repo}.{module}" for repo in repos for module in modules.split())


_EVERYWHERE = _in_each_repo("*") + " mmcv_custom.* tools.*"
_LAUNCHING = _in_each_repo("apis.train") + " tools.test"
_DISTRIBUTING = "mmdet.utils.util_distribution mmseg.utils.util_distribution"
_BEST_DEVICE = "'cuda' if torch.cuda.is_available() else 'cpu'"

_ALIASES = "numpy has dropped np.int, np.float and np.int0"
_INSISTS_ON_CUDA = "it insists on CUDA where there is none"
_LOST_HEAD = "its G-RepPoints config names a head that it lacks"

REPAIRS = [
    Repair(_ALIASES, _EVERYWHERE, r"\bnp\.(int|float)\b", r"\1"),
    Repair(_ALIASES, _EVERYWHERE, r"np\.int0\b", "np.intp"),
    Repair(
        "numpy no longer takes an array of one element for a number",
        "mmpose.models.heads.*",
        r"(score\[i\] = np\.array\(img_metas\[i\]\['bbox_score'\]\))\.reshape\(-1\)",
        r"\1.item()",
    ),
    Repair(
        "numpy has no bfloat16",
        "mmpose.models.heads.*",
        r"\.detach\(\)\.cpu\(\)\.numpy\(\)",
        ".detach().cpu().float().numpy()",
    ),
    Repair(
        "np.array(copy=False) now refuses to copy",
        "mmpose.core.visualization.*",
        r"np\.array\((\w+), copy=False\)",
        r"np.asarray(\1)",
    ),
    Repair(
        "matplotlib has dropped tostring_rgb",
        "mmpose.core.visualization.*",
        r"fig\.canvas\.tostring_rgb\(\)",
        "np.asarray(fig.canvas.buffer_rgba())[..., :3].tobytes()",
    ),
    Repair(
        "torch.distributed.launch now passes --local-rank",
        "tools.*",
        r"add_argument\('--local_rank', (?!'--)",
        "add_argument('--local_rank', '--local-rank', ",
    ),
    Repair(
        "on the CPU, it fails on the mask of a box that lies outside the image",
        "mmdet.models.roi_heads.mask_heads.fcn_mask_head",
        r"if skip_empty:(?=\n +x0_int)",
        "if skip_empty and boxes[:, 2:].min() >= 0"
        " and (boxes[:, :2] <= boxes.new_tensor([img_w, img_h])).all():",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmdet.models.dense_heads.reppoints_head mmrotate.models.dense_heads.*_reppoints_head",
        r"(valid_flags\(\s*featmap_sizes, img_meta\['pad_shape'\])\)",
        r"\1, device)",
    ),
    Repair(
        "it refuses RoIPool on the CPU, where ours runs",
        "mmdet.apis.inference mmrotate.apis.inference",
        r"^ +else:\n +for m in model\.modules\(\):\n +assert not isinstance\(\s*m, RoIPool\s*\), '.*'\n",
        "",
    ),
    Repair(
        _LOST_HEAD,
        "mmrotate.models.dense_heads",
        r"(?s)\A(?!.*KLDRepPointsHead).*^from \.rotated_reppoints_head import RotatedRepPointsHead$",
        r"\g<0>; from ..builder import ROTATED_HEADS; "
        "ROTATED_HEADS.register_module('KLDRepPointsHead', module=RotatedRepPointsHead)",
    ),
    Repair(  # The assigner in that config wants to know how many of the points lie in each level.
        _LOST_HEAD,
        "mmrotate.models.dense_heads.rotated_reppoints_head",
        r"^( +num_level_proposals = )(?=\[)",
        r"\1self._level_sizes = ",
    ),
    Repair(
        _LOST_HEAD,
        "mmrotate.models.dense_heads.rotated_reppoints_head",
        r"(assigner\.assign\(proposals, )gt_bboxes, overlaps,",
        r"\1*(([int(level.sum()) for level in inside_flags.split(self._level_sizes)], gt_bboxes) "
        "if type(assigner).__name__ == 'ATSSKldAssigner' else (gt_bboxes, overlaps)),",
    ),
    Repair(
        "its copy of mmcv's loader needs mmcv's files and an old torch.load",
        "mmcv_custom.checkpoint",
        r"= (?:_load_checkpoint|torch\.load)\(",
        "= mmcv.runner._load_checkpoint(",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        _in_each_repo("apis.inference apis.test apis.train core.utils.dist_util*")
        + " mmdet.core.hook.sync_random_size_hook",
        r"device=('cuda(?::0)?')(?=[,)])",
        r"device=(\1 if torch.cuda.is_available() else 'cpu')",
    ),
    Repair(_INSISTS_ON_CUDA, _LAUNCHING, r"model\.cuda\(\),$", f"model.to({_BEST_DEVICE}),"),
    Repair(
        _INSISTS_ON_CUDA,
        _LAUNCHING,
        r"(model\.cuda\(cfg\.gpu_ids\[0\]\)),",
        r"\1 if torch.cuda.is_available() else model,",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        _LAUNCHING,
        r"device_ids=(\[torch\.cuda\.current_device\(\)\]),",
        r"device_ids=\1 if torch.cuda.is_available() else None,",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmrotate.models.dense_heads.*",
        r"(grid_priors\(\s*featmap_sizes, )device\)",  # in the place of the dtype
        r"\1device=device)",
    ),
    Repair(_INSISTS_ON_CUDA, "mmrotate.models.losses.convex_giou_loss", r"\.cuda\(\)", ""),
    Repair(
        _INSISTS_ON_CUDA,
        "mmrotate.core.bbox.utils.gmm",
        r"\.cuda\(\)",
        ".to(device=getattr(self.mu_init, 'device', None))",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmrotate.core.bbox.samplers.rotate_random_sampler",
        r", device=torch\.cuda\.current_device\(\)",
        "",
    ),
    Repair(
        _INSISTS_ON_CUDA, _DISTRIBUTING, r"assert device in \['cuda',", "assert device in ['cpu', 'cuda',"
    ),
    Repair(
        _INSISTS_ON_CUDA,
        _DISTRIBUTING,
        r"return ddp_factory\[device\]\(model, \*args, \*\*kwargs\)$",
        r"\g<0> if device != 'cpu' else MMDistributedDataParallel(model, **{**kwargs, 'device_ids': None})",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmcls.utils.distribution",
        r"elif device == 'cuda':(\n.*MMDistributedDataParallel\n.*\n.*\n +)"
        r"model\.cuda\(\), \*args, device_ids=\[current_device\(\)\],",
        r"elif device in ('cuda', 'cpu'):\1"
        r"model.to(device), *args, device_ids=[current_device()] if device == 'cuda' else None,",
    ),
]
