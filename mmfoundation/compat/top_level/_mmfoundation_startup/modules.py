"""Give the modules that may be a repo's a loader that repairs them."""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from _mmfoundation_startup.checkouts import checkout_of, listed

__all__ = ["OTHER_PACKAGES", "install_finder"]

#: The packages that may be a repo's, besides those that start with "mm". The first toolbox fills this.
OTHER_PACKAGES: set[str] = set()

_NEVER = ("mmap", "mmcv", "mmfoundation", "_mmfoundation_startup")


def install_finder() -> None:
    # As late as can be, so that the import hooks of debuggers and test runners keep their turn.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())  # type: ignore[arg-type]


class _Finder:
    def find_spec(
        self, fullname: str, path: list[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = fullname.partition(".")[0]
        may_have_record = package.startswith("mm") or package in OTHER_PACKAGES
        if package in _NEVER or not (may_have_record or listed()):
            return None
        # Any later finder may be the one that knows: an editable install has a finder of its own.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # type: ignore[arg-type]
        specs = (finder.find_spec(fullname, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if may_have_record or checkout_of(spec.loader.path):
            spec.loader = _Loader(fullname, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        from mmfoundation.compat.repairs.loading import module_code

        # A repaired module neither reads nor writes a .pyc, so those always hold what the file says.
        return module_code(self.path) or super().get_code(fullname)
