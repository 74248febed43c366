"""Builds native ops: ours, and in the same way those of a downstream package.

It runs before our requirements are installed, so it imports none of them.
"""

import os
from collections.abc import Sequence
from typing import Any

from mmfoundation.extension.libraries import Sources
from mmfoundation.extension.toolchain import BuildError

__all__ = ["BuildError", "native_ops"]


def native_ops(
    package: str,
    sources: str | os.PathLike[str] = "csrc",
    *,
    include: Sequence[str | os.PathLike[str]] = (),
    avx512: bool = False,
) -> dict[str, Any]:
    """The arguments with which `setup()` compiles a package's ops: `setup(**native_ops("mypackage.ops"))`.

    The wheel then suits any Python and any torch from 2.10 on, and the sdist holds the sources.

    Args:
        package: The Python package whose modules declare the ops. The libraries go into its folder `lib`.
        sources: Holds a folder for each family of ops, with `bind.cpp`, `cpu*.cpp` and `*.cu`.
        include: Folders of headers, beside those of `<mmf/...>`.
        avx512: Whether to build a library for AVX-512 too. Its `simd::Vec` holds 16 floats, twice AVX2's.
    """
    from mmfoundation.extension.commands import setup_arguments  # The rest works without setuptools.

    return setup_arguments(Sources.of(package, sources, include, avx512))
