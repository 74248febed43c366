"""How mmcv's paths differ from ours. `mmcv.a.b` is `mmfoundation.a.b` without any entry here."""

__all__ = ["HIDDEN", "MOVED", "RENAMED", "SOURCES"]


def _parts_of(package: str, modules: str) -> dict[str, list[str]]:
    """Entries for small modules that we do without: each offers all the names of its package."""
    return {f"{package}.{module}": [package] for module in modules.split()}


def _wrappers(names: str, suffix: str = "") -> dict[str, str]:
    return {name + suffix: f"mmfoundation.compat.wrappers:{name}" for name in names.split()}


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


def _all_as(target: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), target)


def _functions(**names_by_module: str) -> dict[str, dict[str, str]]:
    """Entries for modules of ops that lack nothing but their autograd functions."""
    return {f"mmcv.ops.{module}": _from(_AUTOGRAD, names) for module, names in names_by_module.items()}


_INNER = "mmfoundation.compat.inner"
_AUTOGRAD = f"{_INNER}.autograd"
_LOGGERS = _from(
    f"{_INNER}.services",
    "ClearMLLoggerHook DvcliveLoggerHook NeptuneLoggerHook PaviLoggerHook SegmindLoggerHook",
)
_DEVICES = "mmfoundation.compat.devices"
_CACHE = _from("mmfoundation.compat.cache", "Cache")
_COLLECT_ENV = _from("mmfoundation.compat.legacy", "collect_env")
_LOSS_SCALER = _from("mmfoundation.compat.loss_scaler", "LossScaler")
_OLD_RUNNER = _all_as("mmfoundation.runner:EpochBasedRunner", "Runner")
_OBJ_FROM_DICT = _from("mmfoundation.compat.legacy", "obj_from_dict")
_TRANSFORMS = _from("mmfoundation.compat.bridge", "TRANSFORMS")
_UPFIRDN = _from(f"{_INNER}.resampling", "upfirdn2d")
_OPS_LAYERS = "Conv2d ConvTranspose2d Linear MaxPool2d"
_ONNXRUNTIME = {"get_onnxruntime_op_path": "mmfoundation.compat.legacy:get_onnxruntime_op_path"}

#: Modules that also offer the public names of other modules. The first to have a name gives it.
SOURCES: dict[str, list[str]] = {
    "mmcv": ["mmcv.version", "mmcv.utils"],
    "mmcv.version": ["mmfoundation.compat.version"],
    "mmcv.utils": [
        "mmfoundation.registry",
        "mmfoundation.config",
        "mmfoundation.compat.helpers",
        "mmfoundation.compat.testing",
    ],
    **_parts_of("mmcv.utils", "device_type env hub misc parrots_jit path registry testing torch_ops trace"),
    "mmcv.utils.config": [f"{_INNER}.config_keys", "mmcv.utils"],
    "mmcv.utils.ext_loader": [f"{_INNER}.ext_loader"],
    "mmcv.utils.parrots_wrapper": ["mmcv.utils", f"{_INNER}.torch_parts"],
    **_parts_of("mmcv.device", "scatter_gather utils"),
    **_parts_of("mmcv.onnx", "info symbolic"),
    "mmcv.onnx.simplify": [f"{_INNER}.simplify"],
    **_parts_of("mmcv.tensorrt", "init_plugins preprocess tensorrt_utils"),
    "mmcv.fileio.file_client": ["mmcv.fileio"],
    **_parts_of("mmcv.fileio.handlers", "base json_handler pickle_handler yaml_handler"),
    **_parts_of("mmcv.image", "misc photometric"),
    "mmcv.image.geometric": ["mmcv.image", f"{_INNER}.boxes"],
    "mmcv.arraymisc": ["mmfoundation.video.quantization"],
    **_parts_of("mmcv.arraymisc", "quantization"),
    **_parts_of("mmcv.parallel", "registry utils"),
    **_parts_of("mmcv.transforms", "builder processing utils wrappers"),
    "mmcv.cnn": ["mmfoundation.compat.wrappers"],
    "mmcv.cnn.bricks": ["mmfoundation.compat.wrappers"],
    "mmcv.cnn.bricks.wrappers": ["mmfoundation.compat.wrappers"],
    **_parts_of("mmcv.cnn.bricks", "hsigmoid hswish swish"),
    **_parts_of("mmcv.cnn.utils", "fuse_conv_bn"),
    "mmcv.cnn.utils.flops_counter": [f"{_INNER}.flops"],
    **_parts_of("mmcv.cnn.rfsearch", "operator search"),
    "mmcv.ops.diff_iou_rotated": [f"{_INNER}.corners"],
    "mmcv.ops.point_sample": [f"{_INNER}.points"],
    "mmcv.ops.wrappers": ["mmcv.cnn.bricks.wrappers"],
    **_parts_of("mmcv.runner", "base_module default_constructor"),
    "mmcv.runner.checkpoint": ["mmcv.runner", f"{_INNER}.checkpoints"],
    "mmcv.runner.dist_utils": ["mmcv.runner", f"{_INNER}.ranks"],
    "mmcv.runner.fp16_utils": ["mmcv.runner.dist_utils", f"{_INNER}.half"],
    **_parts_of("mmcv.runner.hooks.logger", "clearml dvclive neptune pavi segmind"),
    **_parts_of("mmcv.runner.hooks", "sampler_seed sync_buffer"),
    **_parts_of("mmcv.engine", "test"),
}

#: Single names that we spell differently or keep elsewhere, as "module:name".
RENAMED: dict[str, dict[str, str]] = {
    "mmcv": {
        "__version__": "mmfoundation.compat.version:__version__",
        **_CACHE,
        **_COLLECT_ENV,
        **_TRANSFORMS,
    },
    "mmcv.version": {"__version__": "mmfoundation.compat.version:__version__"},
    "mmcv.utils": {
        **_COLLECT_ENV,
        **_from(_DEVICES, "IS_CUDA_AVAILABLE IS_MPS_AVAILABLE is_rocm_pytorch"),
        **_from(_DEVICES, "IS_IPU_AVAILABLE IS_MLU_AVAILABLE IS_NPU_AVAILABLE"),
        **_from("mmfoundation.compat.legacy", "torch_meshgrid"),
        **_from("torch.nn.modules.batchnorm", "SyncBatchNorm _BatchNorm"),
        **_from("torch.nn.modules.conv", "_ConvNd _ConvTransposeMixin"),
        **_from("torch.nn.modules.instancenorm", "_InstanceNorm"),
        **_from("torch.nn.modules.pooling", "_AdaptiveAvgPoolNd _AdaptiveMaxPoolNd _AvgPoolNd _MaxPoolNd"),
        **_from("torch.utils.cpp_extension", "BuildExtension CppExtension CUDAExtension CUDA_HOME"),
        **_from(f"{_INNER}.torch_parts", "_get_cuda_home"),
        **_all_as("torch.utils.data:DataLoader", "DataLoader PoolDataLoader"),
        "TORCH_VERSION": "torch:__version__",
        "get_build_config": "torch.__config__:show",
        "is_jit_tracing": "torch.jit:is_tracing",
        "load_url": "mmfoundation.compat.model_zoo:load_url",
    },
    "mmcv.utils.env": _COLLECT_ENV,
    "mmcv.utils.parrots_wrapper": {
        "_get_dataloader": "mmfoundation.compat.legacy:get_dataloader",
        "is_cuda_available": "torch.cuda:is_available",
    },
    "mmcv.device": _from(_DEVICES, "get_device") | _from("mmfoundation.parallel", "scatter scatter_kwargs"),
    "mmcv.device.ipu": _all_as(
        f"{_DEVICES}:IPU",
        "IPUBaseRunner IPUDataLoader IPUEpochBasedRunner IPUFp16OptimizerHook IPUIterBasedRunner "
        "cfg2options ipu_model_wrapper",
    ),
    "mmcv.device.mlu": _all_as(f"{_DEVICES}:MLU", "MLUDataParallel MLUDistributedDataParallel"),
    "mmcv.device.mps": _all_as(f"{_DEVICES}:MPS", "MPSDataParallel"),
    "mmcv.device.npu": _all_as(f"{_DEVICES}:NPU", "NPUDataParallel NPUDistributedDataParallel"),
    "mmcv.onnx": {
        **_from(_DEVICES, "register_extra_symbolics"),
        **_from(f"{_INNER}.simplify", "simplify"),
        "is_custom_op_loaded": f"{_DEVICES}:has_plugins",
    },
    "mmcv.tensorrt": {
        **_all_as(f"{_DEVICES}:TensorRT", "TRTWraper TRTWrapper load_tensorrt_plugin load_trt_engine"),
        **_all_as(f"{_DEVICES}:TensorRT", "onnx2trt preprocess_onnx save_trt_engine"),
        **_all_as(f"{_DEVICES}:TensorRT", "torch_device_from_trt torch_dtype_from_trt"),
        **_all_as(f"{_DEVICES}:has_plugins", "is_tensorrt_available is_tensorrt_plugin_loaded"),
    },
    "mmcv.fileio.file_client": _from(f"{_INNER}.services", "CephBackend MemcachedBackend PetrelBackend"),
    "mmcv.fileio.handlers.json_handler": {"set_default": "mmfoundation.compat.legacy:set_default"},
    "mmcv.image.geometric": {
        "_scale_size": "mmfoundation.image.geometric:scale_size",
        "cv2_interp_codes": "mmfoundation.image.geometric:CV2_FILTERS",
        "pillow_interp_codes": "mmfoundation.image.geometric:_PILLOW_FILTERS",
    },
    "mmcv.transforms": _TRANSFORMS,
    "mmcv.video": _CACHE,
    "mmcv.video.io": _CACHE,
    "mmcv.cnn": _from("mmfoundation.runner", "RFSearchHook"),
    "mmcv.cnn.bricks.activation": _from("torch.nn", "GELU"),
    "mmcv.cnn.bricks.context_block": _from(f"{_INNER}.weights", "last_zero_init"),
    "mmcv.cnn.bricks.norm": {"infer_abbr": f"{_INNER}.layers:norm_abbreviation"},
    "mmcv.cnn.bricks.plugin": {"infer_abbr": f"{_INNER}.layers:plugin_abbreviation"},
    "mmcv.cnn.resnet": {"conv3x3": f"{_INNER}.layers:resnet_conv3x3"},
    "mmcv.cnn.vgg": {"conv3x3": f"{_INNER}.layers:vgg_conv3x3"},
    "mmcv.cnn.rfsearch": _from("mmcv.cnn", "Conv2dRFSearchOp RFSearchHook"),
    "mmcv.cnn.utils.fuse_conv_bn": {"_fuse_conv_bn": f"{_INNER}.layers:fuse_pair"},
    "mmcv.cnn.utils.weight_init": {
        "_no_grad_trunc_normal_": f"{_INNER}.weights:no_grad_trunc_normal_",
        **_from(f"{_INNER}.weights", "update_init_info"),
    },
    "mmcv.cnn.bricks.transformer": {
        "MultiScaleDeformableAttention": "mmfoundation.ops:MultiScaleDeformableAttention"
    },
    "mmcv.cnn.bricks.wrappers": _wrappers("NewEmptyTensorOp obsolete_torch_version"),
    "mmcv.ops": _wrappers(_OPS_LAYERS) | _ONNXRUNTIME | _UPFIRDN,
    "mmcv.ops.deprecated_wrappers": _wrappers(_OPS_LAYERS, "_deprecated"),
    "mmcv.ops.info": _ONNXRUNTIME,
    "mmcv.ops.nms": _from("mmfoundation.ops", "nms_quadri nms_rotated") | _from(_AUTOGRAD, "NMSop SoftNMSop"),
    "mmcv.ops.multi_scale_deform_attn": _from(f"{_INNER}.attention", "multi_scale_deformable_attn_pytorch"),
    "mmcv.ops.upfirdn2d": _UPFIRDN,
    **_functions(
        active_rotated_filter="ActiveRotatedFilterFunction",
        assign_score_withk="AssignScoreWithK",
        ball_query="BallQuery",
        furthest_point_sample="FurthestPointSampling FurthestPointSamplingWithDist",
        gather_points="GatherPoints",
        group_points="GroupingOperation",
        knn="KNN",
        roiaware_pool3d="RoIAwarePool3dFunction",
        roipoint_pool3d="RoIPointPool3dFunction",
        three_interpolate="ThreeInterpolate",
        three_nn="ThreeNN",
        bezier_align="BezierAlignFunction",
        border_align="BorderAlignFunction",
        carafe="CARAFEFunction CARAFENaiveFunction",
        chamfer_distance="ChamferDistanceFunction",
        corner_pool="BottomPoolFunction LeftPoolFunction RightPoolFunction TopPoolFunction",
        correlation="CorrelationFunction",
        deform_roi_pool="DeformRoIPoolFunction",
        focal_loss="SigmoidFocalLossFunction SoftmaxFocalLossFunction",
        prroi_pool="PrRoIPoolFunction",
        psa_mask="PSAMaskFunction psa_mask",
        riroi_align_rotated="RiRoIAlignRotatedFunction",
        roi_align="RoIAlignFunction",
        roi_align_rotated="RoIAlignRotatedFunction",
        roi_pool="RoIPoolFunction",
        rotated_feature_align="RotatedFeatureAlignFunction",
        tin_shift="TINShiftFunction",
    ),
    "mmcv.runner": {
        "_load_checkpoint": "mmfoundation.checkpoint:read_checkpoint",
        "_load_checkpoint_with_prefix": "mmfoundation.compat.legacy:load_checkpoint_with_prefix",
        **_LOGGERS,
        **_LOSS_SCALER,
        **_OLD_RUNNER,
        **_OBJ_FROM_DICT,
    },
    "mmcv.runner.epoch_based_runner": _OLD_RUNNER,
    "mmcv.runner.builder": {"build_runner_constructor": "mmfoundation.runner:RUNNER_BUILDERS.build"},
    "mmcv.runner.hooks": _LOGGERS,
    "mmcv.runner.hooks.logger": _LOGGERS,
    "mmcv.runner.optimizer.builder": _from(f"{_INNER}.torch_parts", "TORCH_OPTIMIZERS"),
    "mmcv.runner.utils": _OBJ_FROM_DICT,
    "mmcv.runner.fp16_utils": _LOSS_SCALER,
}

#: Names that mmcv's modules import for their own use. Forks take them from there all the same.
_IN_PASSING = {
    "mmcv.cnn.bricks.transformer": {
        **_from("mmcv.cnn", "Linear build_activation_layer build_conv_layer build_norm_layer"),
        **_from("mmcv.cnn.bricks.drop", "build_dropout"),
        **_from("mmcv.runner", "BaseModule ModuleList Sequential"),
        **_from("mmcv.utils", "ConfigDict build_from_cfg deprecated_api_warning to_2tuple"),
    },
    "mmcv.ops.multi_scale_deform_attn": {
        "ext_module": "mmcv:_ext",
        **_from("mmcv.cnn", "constant_init xavier_init"),
        **_from("mmcv.cnn.bricks.registry", "ATTENTION"),
        **_from("mmcv.runner", "BaseModule"),
    },
    "mmcv.runner.base_module": _from("mmcv.utils", "get_logger print_log"),
    "mmcv.runner.base_runner": {
        **_from("mmcv.parallel", "is_module_wrapper"),
        **_from("mmcv.runner", "HOOKS Hook LogBuffer Priority get_dist_info get_priority load_checkpoint"),
    },
    "mmcv.runner.checkpoint": {
        **_from("mmcv", "FileClient mkdir_or_exist"),
        **_from("mmcv.parallel", "is_module_wrapper"),
        "load_file": "mmcv:load",
    },
    "mmcv.runner.epoch_based_runner": _from("mmcv.runner", "RUNNERS get_host_info save_checkpoint"),
    "mmcv.runner.iter_based_runner": _from("mmcv.runner", "RUNNERS get_host_info save_checkpoint"),
    "mmcv.runner.hooks.lr_updater": _from("mmcv.runner", "HOOKS Hook"),
    "mmcv.runner.hooks.momentum_updater": {
        **_from("mmcv.runner", "HOOKS Hook"),
        **_from("mmcv.runner.hooks.lr_updater", "annealing_cos annealing_linear format_param"),
    },
    "mmcv.runner.hooks.optimizer": _from(
        "mmcv.runner", "HOOKS Hook LossScaler allreduce_grads wrap_fp16_model"
    ),
}
RENAMED |= {module: names | RENAMED.get(module, {}) for module, names in _IN_PASSING.items()}

#: Modules that are one of ours from another path.
MOVED = {
    "mmcv._ext": "mmfoundation.compat.stand_ins.mmcv_ext",
    **_all_as(f"{_INNER}.sparse", "mmcv.ops.sparse_functional mmcv.ops.sparse_ops"),
}

#: Our modules that must not be found under mmcv's name.
HIDDEN = frozenset({"mmcv.__main__", "mmcv.cli", "mmcv.compat"})
