"""The nuScenes data sets of mmdet3d, and the copies that its plugins keep."""

from mmfoundation.compat.repairs.repair import rewrite

__all__ = ["PICKLABLE_SETTINGS"]

PICKLABLE_SETTINGS = rewrite(
    "its nuScenes data sets cannot be pickled for data workers that are not forked",
    "self.eval_detection_configs = config_factory($version)",
    "self.eval_detection_configs ="
    " {{mmfoundation.compat.runtime.evaluation3d:picklable}}(config_factory($version))",
)
