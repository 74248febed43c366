"""One registry for each kind of layer. Each is filled by the module that holds its builder."""

from mmfoundation.registry import Registry

__all__ = [
    "ACTIVATION_LAYERS",
    "ATTENTION",
    "CONV_LAYERS",
    "DROPOUT_LAYERS",
    "FEEDFORWARD_NETWORK",
    "NORM_LAYERS",
    "PADDING_LAYERS",
    "PLUGIN_LAYERS",
    "POSITIONAL_ENCODING",
    "TRANSFORMER_LAYER",
    "TRANSFORMER_LAYER_SEQUENCE",
    "UPSAMPLE_LAYERS",
]

ACTIVATION_LAYERS = Registry("activation layer")
CONV_LAYERS = Registry("conv layer")
DROPOUT_LAYERS = Registry("dropout layer")
NORM_LAYERS = Registry("norm layer")
PADDING_LAYERS = Registry("padding layer")
PLUGIN_LAYERS = Registry("plugin layer")
UPSAMPLE_LAYERS = Registry("upsample layer")

ATTENTION = Registry("attention")
FEEDFORWARD_NETWORK = Registry("feed-forward network")
POSITIONAL_ENCODING = Registry("positional encoding")
TRANSFORMER_LAYER = Registry("transformer layer")
TRANSFORMER_LAYER_SEQUENCE = Registry("transformer layer sequence")

ATTENTION.register_lazy("MultiScaleDeformableAttention", "mmfoundation.ops:MultiScaleDeformableAttention")
CONV_LAYERS.register_lazy("DCN", "mmfoundation.ops:DeformConv2dPack")
CONV_LAYERS.register_lazy("DCNv2", "mmfoundation.ops:ModulatedDeformConv2dPack")
CONV_LAYERS.register_lazy("SAC", "mmfoundation.ops:SAConv2d")
NORM_LAYERS.register_lazy("MMSyncBN", "mmfoundation.ops:SyncBatchNorm")
PLUGIN_LAYERS.register_lazy("CrissCrossAttention", "mmfoundation.ops:CrissCrossAttention")
UPSAMPLE_LAYERS.register_lazy("carafe", "mmfoundation.ops:CARAFEPack")
for _kind, _dimensions in dict(
    SparseConv="234", SubMConv="234", SparseConvTranspose="23", SparseInverseConv="23"
).items():
    for _name in (f"{_kind}{count}d" for count in _dimensions):
        CONV_LAYERS.register_lazy(_name, f"mmfoundation.ops.sparse.sparse_conv:{_name}")
