"""Repairs to mmengine, and to the repos that were written for mmcv 2.

`np.float` in mmdet 3 is mended by the entry for mmdet 2. Here a repair imports what it needs on its own
line, since its module has often been imported already.
"""

from mmfoundation.compat.repairs.repair import Repair

__all__ = ["REPAIRS"]

_PACKAGES = "mmengine.utils.package_utils"
_NO_PKG_RESOURCES = "setuptools has dropped pkg_resources"
_INSISTS_ON_CUDA = "it insists on CUDA where there is none"
_TRANSFORMERS_5 = "it was written for transformers 4"
_MASKS = "from mmfoundation.compat.bridge import bert; "
_BERT, _FUSION = "mmdet.models.language_models.bert", "mmdet.models.utils.vlfuse_helper"

REPAIRS = [
    Repair(
        "torch.load refuses the checkpoints that it writes",
        "mmengine.runner.checkpoint",
        r"checkpoint = torch\.load\(",
        "from mmfoundation.compat.bridge.checkpoints import load_safely; checkpoint = load_safely(",
    ),
    Repair(
        "torch.hub runs the code in a checkpoint that it fetches",
        "mmengine.runner.checkpoint",
        r"checkpoint = load_url\(",
        "from mmfoundation.compat.bridge.checkpoints import fetch_safely; checkpoint = fetch_safely(",
    ),
    Repair(
        _NO_PKG_RESOURCES,
        _PACKAGES,
        r"^ +(import pkg_resources|# refresh the pkg_resources\n.*\n +importlib\.reload\(pkg_resources\))\n",
        "",
    ),
    Repair(
        _NO_PKG_RESOURCES,
        _PACKAGES,
        r"from pkg_resources import .*",
        "from importlib.metadata import PackageNotFoundError, distribution as get_distribution",
    ),
    Repair(_NO_PKG_RESOURCES, _PACKAGES, r"(pkg_resources\.)?DistributionNotFound", "PackageNotFoundError"),
    Repair(_NO_PKG_RESOURCES, _PACKAGES, r"pkg\.(has|get)_metadata\(", "pkg.read_text("),
    Repair(
        _NO_PKG_RESOURCES,  # An editable install keeps its metadata apart from its code.
        _PACKAGES,
        r"osp\.join\(pkg\.location, package2module\(package\)\)",
        "osp.dirname(importlib.util.find_spec(package2module(package)).origin)",
    ),
    Repair(
        _NO_PKG_RESOURCES, _PACKAGES, r"osp\.join\(pkg\.location, package\)", "str(pkg.locate_file(package))"
    ),
    Repair(
        "it takes the lack of mmcv._ext for a lack of ops",
        "mmengine.utils.dl_utils.misc",
        r"ext_loader = pkgutil\.find_loader\('mmcv\._ext'\)\n.*",
        "return True",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmengine.dist.utils",
        r"^( +)(torch\.cuda\.set_device\(.*\))$",
        r"\1if torch.cuda.is_available(): \2",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmengine.dist.utils",
        r"backend=backend(?=[,)])",
        "backend='gloo' if backend == 'nccl' and not torch.cuda.is_available() else backend",
    ),
    Repair(
        _INSISTS_ON_CUDA,
        "mmengine.runner.runner",
        r"\[int\(os\.environ\['LOCAL_RANK'\]\)\](?! if )",
        r"\g<0> if get_device() != 'cpu' else None",
    ),
    Repair(
        _INSISTS_ON_CUDA,  # torch's SyncBatchNorm has no CPU version.
        "mmengine.runner.runner",
        r"sync_bn = self\.cfg\.get\('sync_bn', None\)$",
        r"\g<0>; model = revert_sync_batchnorm(model) if get_device() == 'cpu' else model",
    ),
    Repair(
        "it asks every head for its loss_cls, which SSD's lacks",
        "mmdet.models.dense_heads.base_dense_head",
        r"getattr\(self\.loss_cls, ",
        "getattr(getattr(self, 'loss_cls', None), ",
    ),
    Repair(_TRANSFORMERS_5, _BERT, r"\.batch_encode_plus\(", "("),
    Repair(
        _TRANSFORMERS_5,
        _BERT,
        r"(outputs = self\.model\(\n.*\n +attention_mask=)mask,",
        _MASKS + r"\1bert.mask_for_bert(mask, self.model.dtype),",
    ),
    Repair(
        _TRANSFORMERS_5, _FUSION, r"modeling_utils(?= import apply_chunking_to_forward$)", "pytorch_utils"
    ),
    Repair(
        _TRANSFORMERS_5,
        _FUSION,
        r"(\w+ = )self\.get_extended_attention_mask\(\n.*\)",
        _MASKS + r"\1bert.additive_mask(attention_mask, self.dtype)",
    ),
    Repair(
        _TRANSFORMERS_5,  # The parent class now passes keywords that mmdet's attention lacks.
        _FUSION,
        r"self\.attention\(\s+(\w+),\s+(\w+),[^)]+\)",
        r"(self.attention.output(self.attention.self(\1, \2)[0], \1),)",
    ),
    Repair(
        "its multimodal models cannot be imported beside transformers 5, and take all the others with them",
        "mmpretrain.models.multimodal",
        r"^if WITH_MULTIMODAL:",
        "if WITH_MULTIMODAL and "
        "hasattr(__import__('transformers').modeling_utils, 'apply_chunking_to_forward'):",
    ),
    Repair(
        "it does not say which transformers its multimodal models need",
        "mmpretrain.utils.dependency",
        r"extra multi-modal dependencies, please ",
        "extra multi-modal dependencies and transformers 4, please ",
    ),
    Repair(
        "its configs of YOLOX-Pose give the label names, which now come from the codec",
        "mmpose.datasets.transforms.formatting",
        r"pack_transformed=False\):",
        "pack_transformed=False, extra_mapping_labels=None):",
    ),
    Repair(
        "numpy no longer takes an array of one element for a number",
        "mmpose.visualization.opencv_backend_visualizer",
        r"\bint\(radius\)",
        "int(np.squeeze(radius))",
    ),
    Repair(
        "np.array(copy=False) now refuses to copy",
        "mmpose.visualization.*",
        r"np\.array\((.+), copy=False\)",
        r"np.asarray(\1)",
    ),
    Repair(
        "matplotlib has dropped tostring_rgb",
        "mmpose.visualization.*",
        r"fig\.canvas\.tostring_rgb\(\)",
        "np.asarray(fig.canvas.buffer_rgba())[..., :3].tobytes()",
    ),
]
