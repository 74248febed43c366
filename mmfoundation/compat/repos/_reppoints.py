"""The RepPoints heads, which mmrotate has copied from mmdet 2."""

from mmfoundation.compat.repairs.repair import rewrite

__all__ = ["FLAGS_BESIDE_POINTS"]

FLAGS_BESIDE_POINTS = rewrite(
    "RepPoints makes its flags on the first GPU, wherever the model is",
    "self.prior_generator.valid_flags(featmap_sizes, img_meta['pad_shape'])",
    "self.prior_generator.valid_flags(featmap_sizes, img_meta['pad_shape'], device)",
)
