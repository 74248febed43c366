"""Reading a sample's image and annotations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmfoundation.fileio.file_client import storage_args
from mmfoundation.image import imread
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample

__all__ = ["LoadAnnotations", "LoadImageFromFile"]

_Args = Mapping[str, Any] | None


class _Loader(BaseTransform):
    def __init__(self, imdecode_backend: str, file_client_args: _Args, backend_args: _Args) -> None:
        storage_args(file_client_args, backend_args, "")  # Refuse the two together now, not in a worker.
        self.imdecode_backend = imdecode_backend
        self.file_client_args = None if file_client_args is None else dict(file_client_args)
        self.backend_args = None if backend_args is None else dict(backend_args)

    def _read(self, path: str, flag: str) -> np.ndarray:
        return imread(
            path, flag, "bgr", self.imdecode_backend, self.file_client_args, backend_args=self.backend_args
        )


@TRANSFORMS.register_module()
class LoadImageFromFile(_Loader):
    """Read "img_path" into "img", in BGR order, and set "img_shape" and "ori_shape".

    Args:
        to_float32: Convert the image from the type that it was stored in.
        color_type: `imread`'s `flag`.
        imdecode_backend: `imread`'s `backend`.
        file_client_args: As in `imread`.
        ignore_empty: Drop a sample whose file is missing or broken, rather than raise.
        backend_args: As in `imread`.
    """

    def __init__(
        self,
        to_float32: bool = False,
        color_type: str = "color",
        imdecode_backend: str = "cv2",
        file_client_args: _Args = None,
        ignore_empty: bool = False,
        backend_args: _Args = None,
    ) -> None:
        super().__init__(imdecode_backend, file_client_args, backend_args)
        self.to_float32, self.color_type, self.ignore_empty = to_float32, color_type, ignore_empty

    def transform(self, results: Sample) -> Sample | None:
        path = results["img_path"]
        try:
            img = self._read(path, self.color_type)
        except Exception:  # Each storage has errors of its own.
            if self.ignore_empty:
                return None
            raise
        results["img"] = img.astype(np.float32) if self.to_float32 else img
        results["img_shape"] = results["ori_shape"] = img.shape[:2]
        return results


@TRANSFORMS.register_module()
class LoadAnnotations(_Loader):
    """Stack the fields of the dicts in "instances" into arrays.

    Args:
        with_bbox: "bbox" gives "gt_bboxes", (N, 4) float32.
        with_label: "bbox_label" gives "gt_bboxes_labels", (N,) int64.
        with_seg: The sample's "seg_map_path" is read into "gt_seg_map".
        with_keypoints: "keypoints" gives "gt_keypoints", (N, K, 3) float32 of x, y and visibility.
        imdecode_backend: `imread`'s `backend`.
        file_client_args: As in `imread`.
        backend_args: As in `imread`.
    """

    def __init__(
        self,
        with_bbox: bool = True,
        with_label: bool = True,
        with_seg: bool = False,
        with_keypoints: bool = False,
        imdecode_backend: str = "cv2",
        file_client_args: _Args = None,
        backend_args: _Args = None,
    ) -> None:
        super().__init__(imdecode_backend, file_client_args, backend_args)
        self.with_bbox, self.with_label = with_bbox, with_label
        self.with_seg, self.with_keypoints = with_seg, with_keypoints

    def transform(self, results: Sample) -> Sample:
        for wanted, load in (
            (self.with_bbox, self._load_bboxes),
            (self.with_label, self._load_labels),
            (self.with_seg, self._load_seg_map),
            (self.with_keypoints, self._load_kps),
        ):
            if wanted:
                load(results)
        return results

    def _load_bboxes(self, results: Sample) -> None:
        results["gt_bboxes"] = _stack(results, "bbox", np.float32).reshape(-1, 4)

    def _load_labels(self, results: Sample) -> None:
        results["gt_bboxes_labels"] = _stack(results, "bbox_label", np.int64)

    def _load_seg_map(self, results: Sample) -> None:
        results["gt_seg_map"] = self._read(results["seg_map_path"], "unchanged").squeeze()

    def _load_kps(self, results: Sample) -> None:
        points = _stack(results, "keypoints", np.float32)
        results["gt_keypoints"] = points.reshape(len(points), -1 if points.size else 0, 3)


def _stack(results: Sample, field: str, dtype: type) -> np.ndarray:
    return np.array([instance[field] for instance in results["instances"]], dtype)
