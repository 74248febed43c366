"""Where mmdet of either generation takes the shortcuts of `compat/shortcuts`.

The fingerprints are those of the releases from 2.14 or 2.19 to 2.28, and from 3.0 to 3.3.
"""

from mmfoundation.compat.repairs.repair import within
from mmfoundation.compat.repos._record import Own
from mmfoundation.compat.repos._shortcuts import swap, wrapped

__all__ = ["FIRST", "SECOND"]

_NO_LABELS_FOR_EACH_PAIR = (
    swap("gt_onehot_label = $labels", "gt_onehot_label = None"),
    swap("valid_pred_scores.unsqueeze(1).repeat(1, num_gt, 1)", "valid_pred_scores"),
)
_CLASS_COST = swap(
    "F.binary_cross_entropy($scores, gt_onehot_label, reduction='none').sum(-1)",
    "<assigning:class_cost>($scores, gt_labels)",
)
_SOFT_CLASS_COST = (
    swap("soft_label = $value", "pass"),
    swap("scale_factor = $value", "pass"),
    swap("soft_cls_cost = $entropy * $weight", "pass"),
    swap(
        "soft_cls_cost.sum(dim=-1)",
        "<assigning:soft_class_cost>(valid_pred_scores, gt_labels, pairwise_ious)",
    ),
)
_COUNTS_READ_AT_ONCE = swap("dynamic_ks = $counts", "dynamic_ks = $counts.tolist()")
# RoIAlign can read an object's mask for each of its boxes, which saves a float copy of the image for each.
_ONE_MASK_AN_OBJECT = (
    swap("torch.arange(num_bbox, device=device)", "inds.to(device)"),
    swap("$masks.index_select(0, inds)", "$masks"),
)
_HSV_BY_TABLE = (
    swap("cv2.cvtColor(img, cv2.COLOR_BGR2HSV).astype(np.int16)", "<pixels:hsv_levels>(img)"),
    swap("img_hsv.astype(img.dtype)", "<pixels:hsv_with_levels>(img, img_hsv)"),
)
_MIX_IN_8_BITS = (
    swap("np.zeros($shape).astype(np.uint8)", "np.zeros($shape, np.uint8)"),
    swap(
        "padded_img = np.ones($shape) * $fill",
        "padded_img = np.full($shape, np.float64($fill).astype(np.uint8))",
    ),
    swap("out_img[:, ::-1, :]", "<pixels:dense>(out_img.astype(np.uint8)[:, ::-1, :])"),
    swap("ori_img = ori_img.astype(np.float32)", "pass"),
    swap("mixup_img = $mean", "mixup_img = <pixels:mean_of_two>(ori_img, padded_cropped_img)"),
)
_COPY = swap("copy.deepcopy($sample)", "<pixels:copy_of_sample>($sample)")
_FEWER_COPIES = (
    swap("copy.deepcopy(self.dataset[$index])", "<pixels:copy_of_sample>(self.dataset[$index])"),
    # This copy is for trying again. A transform gives up on the boxes, before it paints on the image.
    swap("copy.deepcopy(results)", "<pixels:copy_of_sample>(results, share_images=True)"),
)
_ONLY_BOXES_COPIED = swap(
    "results_patch = copy.deepcopy($sample)",
    "results_patch = {**$sample, 'gt_bboxes': copy.deepcopy($sample['gt_bboxes'])}",
)
_MIRRORED_MASKS = swap(
    "mmcv.imflip(mask, direction=$direction)", "<pixels:dense>(mmcv.imflip(mask, direction=$direction))"
)
_EVALUATOR = swap("COCOeval($truth, $found, $kind)", "<coco:faster>(COCOeval)($truth, $found, $kind)")

_OVERLAPS = wrapped("bbox_overlaps", "assigning:in_one_kernel", "c80cfdce")
_MAX_IOU = wrapped("MaxIoUAssigner.assign_wrt_overlaps", "assigning:without_loops", "014283b4 91fbb776")
_MATCHING = within("SimOTAAssigner.dynamic_k_matching", "23a945a2", _COUNTS_READ_AT_ONCE)
_MASK_TARGETS = within("BitmapMasks.crop_and_resize", "785ae242", *_ONE_MASK_AN_OBJECT)
_MIXED_SAMPLES = within("MultiImageMixDataset.__getitem__", "8f26f8a6 f4b9c250", *_FEWER_COPIES)

_ASSIGNERS, _TRANSFORMS = "core/bbox/assigners", "datasets/pipelines/transforms.py"
FIRST = (
    Own("core/bbox/iou_calculators/iou2d_calculator.py", _OVERLAPS),
    Own(f"{_ASSIGNERS}/max_iou_assigner.py", _MAX_IOU),
    Own(f"{_ASSIGNERS}/sim_ota_assigner.py", _MATCHING),
    Own(
        f"{_ASSIGNERS}/sim_ota_assigner.py",
        within("SimOTAAssigner._assign", "b64a3917 7d2b054a", *_NO_LABELS_FOR_EACH_PAIR, _CLASS_COST),
    ),
    Own("core/mask/structures.py", _MASK_TARGETS),
    Own("core/mask/structures.py", _MIRRORED_MASKS),
    Own("datasets/dataset_wrappers.py", _MIXED_SAMPLES),
    Own(_TRANSFORMS, within("Mosaic._mosaic_transform", "fceb44a1", _ONLY_BOXES_COPIED)),
    Own(_TRANSFORMS, within("MixUp._mixup_transform", "4fd742dd 5ce051eb 64f6cd5b", *_MIX_IN_8_BITS)),
    Own(_TRANSFORMS, within("YOLOXHSVRandomAug.__call__", "3fca4067", *_HSV_BY_TABLE)),
    Own("datasets/coco.py", _EVALUATOR),
    Own("datasets/coco.py", wrapped("CocoDataset.evaluate", "coco:without_collecting")),
)

_ASSIGNERS, _TRANSFORMS = "models/task_modules/assigners", "datasets/transforms/transforms.py"
SECOND = (
    Own("structures/bbox/bbox_overlaps.py", _OVERLAPS),
    Own(f"{_ASSIGNERS}/max_iou_assigner.py", _MAX_IOU),
    Own(f"{_ASSIGNERS}/sim_ota_assigner.py", _MATCHING),
    Own(
        f"{_ASSIGNERS}/sim_ota_assigner.py",
        within("SimOTAAssigner.assign", "3e6b403e", *_NO_LABELS_FOR_EACH_PAIR, _CLASS_COST),
    ),
    Own(
        f"{_ASSIGNERS}/dynamic_soft_label_assigner.py",
        within("DynamicSoftLabelAssigner.dynamic_k_matching", "3242f355", _COUNTS_READ_AT_ONCE),
    ),
    Own(
        f"{_ASSIGNERS}/dynamic_soft_label_assigner.py",
        within("DynamicSoftLabelAssigner.assign", "98bb2d08", *_NO_LABELS_FOR_EACH_PAIR, *_SOFT_CLASS_COST),
    ),
    Own("structures/mask/structures.py", _MASK_TARGETS),
    Own("structures/mask/structures.py", _MIRRORED_MASKS),
    Own("datasets/dataset_wrappers.py", _MIXED_SAMPLES),
    Own(_TRANSFORMS, within("Mosaic.transform", "098e3c7d", _ONLY_BOXES_COPIED)),
    Own(_TRANSFORMS, within("MixUp.transform", "44c1a03c fcdfae71", *_MIX_IN_8_BITS)),
    Own(_TRANSFORMS, within("CachedMosaic.transform", "78ba714f", _COPY)),
    Own(_TRANSFORMS, within("CachedMixUp.transform", "366655fb 438a132f", _COPY, *_MIX_IN_8_BITS)),
    Own(_TRANSFORMS, within("YOLOXHSVRandomAug.transform", "1322d952", *_HSV_BY_TABLE)),
    Own("evaluation/metrics/coco_metric.py", _EVALUATOR),
    Own(
        "evaluation/metrics/coco_metric.py", wrapped("CocoMetric.compute_metrics", "coco:without_collecting")
    ),
)
