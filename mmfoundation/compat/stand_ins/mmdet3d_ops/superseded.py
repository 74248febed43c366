"""An extension whose callers in mmdet3d have given way to our ops. Its names fail when they are called."""

from mmfoundation.compat.placeholders import any_name

__all__: list[str] = []

__getattr__ = any_name(__name__, "this raw kernel of mmdet3d's is not built; call the op in mmdet3d.ops")
