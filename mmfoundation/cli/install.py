"""`mmfoundation install`: install downstream repos with the dependencies that they really need."""

import sys

from mmfoundation.compat.installing import install

__all__ = ["run"]


def run(requirements: list[str], editable: list[str], dry_run: bool) -> int:
    if not requirements and not editable:
        raise ValueError("name a repo to install, such as mmpose==0.29.0, or the path of a checkout")
    if problems := install(requirements, editable, dry_run):
        print(
            "\nmmfoundation: it is installed, but does not import.", *problems, sep="\n  - ", file=sys.stderr
        )
        return 1
    print("Nothing was changed. Trying the import may add more." if dry_run else "Done. It imports.")
    return 0
