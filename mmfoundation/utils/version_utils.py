"""Versions of packages and of source trees."""

__all__ = ["digit_version", "get_git_hash"]

_STAGES = {"dev": -4, "a": -3, "b": -2, "rc": -1, "final": 0, "post": 1}


def digit_version(version_str: str, length: int = 4) -> tuple[int, ...]:
    """A tuple that sorts as versions do: `length` release numbers, the stage, and the stage's number.

    "2.1rc3+cpu" gives (2, 1, 0, 0, -1, 3). Development releases of one version are all equal.
    """
    from packaging.version import Version  # slow to import

    version = Version(version_str)
    stage: str
    if version.is_prerelease:
        stage, number = version.pre or ("dev", 0)
    else:
        stage, number = ("final", 0) if version.post is None else ("post", version.post)
    return (*(version.release + (0,) * length)[:length], _STAGES[stage], number)


def get_git_hash(fallback: str = "unknown", digits: int | None = None) -> str:
    """The commit checked out in the current folder, cut to `digits`; `fallback` if git knows of none."""
    import subprocess  # slow to import

    if not isinstance(digits, int | None):
        raise TypeError(f"digits must be an int or None, got {digits!r}")
    try:
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], stderr=subprocess.DEVNULL, text=True)
    except (OSError, subprocess.CalledProcessError):
        return fallback
    return commit.strip()[:digits]
