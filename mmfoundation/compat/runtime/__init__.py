"""What repaired code calls.

A fork that applies the diff of `mmfoundation repair` imports these names, so they stay where they are.
"""

__all__: list[str] = []
