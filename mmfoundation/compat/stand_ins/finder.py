"""Answer a repo's imports of modules that cannot be installed, where the real ones are absent."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType

from _mmfoundation_startup.checkouts import checkout_of
from mmfoundation.compat.stand_ins.mmdet3d_ops import EXTENSIONS, stood_in_for

__all__ = ["STAND_INS", "install"]

#: By the name that repos import, the module of this package that answers.
STAND_INS = {
    "MultiScaleDeformableAttention": "deformable_attention",
    "apex": "apex",
    "pkg_resources": "pkg_resources",
}
_MACHINERY = "importlib", "_frozen_importlib", "pkgutil", "_mmfoundation_startup", "mmfoundation.compat"


def install() -> None:
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)  # last, so that the real module wins


class _Finder:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        is_version = fullname.partition(".")[2] == "version" and any(map(checkout_of, path or ()))
        is_extension = fullname in EXTENSIONS and any(map(_is_in_old_mmdet3d, path or ()))
        if is_version or is_extension or (fullname in STAND_INS and not _is_asked_by_a_library()):
            return ModuleSpec(fullname, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        answer = f"mmdet3d_ops.{EXTENSIONS[name]}" if name in EXTENSIONS else STAND_INS.get(name, "version")
        ours = import_module(f"{__package__}.{answer}").__name__
        # Its submodules too, or `import apex.amp` would load a second copy with a state of its own.
        for loaded in [each for each in sys.modules if f"{each}.".startswith(f"{ours}.")]:
            sys.modules[name + loaded.removeprefix(ours)] = sys.modules[loaded]


_FINDER = _Finder()


def _is_in_old_mmdet3d(folder: str) -> bool:
    from mmfoundation.compat.repos import release_at

    release = release_at(Path(folder).parents[1])
    return bool(release and stood_in_for(release))


def _is_asked_by_a_library() -> bool:
    """Libraries such as transformers look for apex, and would then expect all of it."""
    from mmfoundation.compat.repairs.reach import owners_of  # `import mmcv` need not wait for it

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_MACHINERY):
        frame = frame.f_back
    file = Path(frame.f_code.co_filename if frame else "")
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_installed and not (owners_of(file) or checkout_of(str(file)))
