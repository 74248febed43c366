"""What repaired code calls.

A fork that applies the diff of `mmfoundation repair` imports these names, so they stay where they are.
The import is added at the top of a file, so a module here loads no optional library until it is called.
"""

__all__: list[str] = []
