"""One entry of the repair table."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

__all__ = ["Repair"]


class Repair(NamedTuple):
    """A substitution in the source of some modules. Where `old` is not found, nothing happens.

    Attributes:
        reason: What is wrong, in a line. Entries that mend one fault together share it.
        modules: Dotted names, apart by spaces, with `*` for any text after the top-level package.
            A script goes by its path from `tools/`, as in `tools.train`.
        old: A regular expression, in which `^` and `$` match at each line. It must not match `new`.
        new: Its replacement, of no more lines.
    """

    reason: str
    modules: str
    old: str
    new: str

    def covers(self, module: str) -> bool:
        return any(fnmatchcase(module, pattern) for pattern in self.modules.split())

    def apply(self, source: str, keep_lines: bool = True) -> str:
        """The repaired source. `keep_lines` leaves blank lines for lost ones, so tracebacks stay right."""

        def replace(match: re.Match[str]) -> str:
            new = match.expand(self.new)
            lost = match[0].count("\n") - new.count("\n")
            if lost < 0:
                raise ValueError(f"a repair may not add lines, but this one does: {self.reason}")
            return new + "\n" * lost if keep_lines else new

        return re.sub(self.old, replace, source, flags=re.MULTILINE)
