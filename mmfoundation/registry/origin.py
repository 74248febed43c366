"""Where a definition came from, to tell a clash from the same code running again."""

import sys
from dataclasses import dataclass

__all__ = ["Origin"]


@dataclass(frozen=True)
class Origin:
    """A line of code that made a registry or registered something."""

    module: str
    place: str
    # Stands for one run of the module: each import or reload has a new `__spec__`. None for a cell.
    run: object

    @classmethod
    def of_caller(cls) -> "Origin":
        """The nearest caller outside this package."""
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        names, filename = frame.f_globals, frame.f_code.co_filename
        module = names.get("__name__", "__main__")
        is_cell = module == "__main__" or filename != names.get("__file__")
        return cls(module, f"{filename}:{frame.f_lineno}", None if is_cell else names.get("__spec__"))

    def reruns(self, earlier: "Origin") -> bool:
        """Whether this is a notebook cell or a reloaded module going over `earlier` again."""
        return self.module == earlier.module and (self.run is None or self.run is not earlier.run)
