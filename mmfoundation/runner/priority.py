"""The order in which hooks are called."""

from enum import Enum

__all__ = ["Priority", "get_priority"]


class Priority(Enum):
    """Named places in the order. A hook with a smaller number is called earlier."""

    HIGHEST = 0
    VERY_HIGH = 10
    HIGH = 30
    ABOVE_NORMAL = 40
    NORMAL = 50
    BELOW_NORMAL = 60
    LOW = 70
    VERY_LOW = 90
    LOWEST = 100


def get_priority(priority: int | str | Priority) -> int:
    """The number, from 0 to 100, of a priority that is given as a number, a name or a `Priority`."""
    match priority:
        case Priority():
            return priority.value
        case int() if 0 <= priority <= 100:
            return priority
        case int():
            raise ValueError(f"a priority must be from 0 to 100, got {priority}")
        case str() if priority.upper() in Priority.__members__:
            return Priority[priority.upper()].value
        case str():
            raise KeyError(f"no priority is called {priority!r}; there are {', '.join(Priority.__members__)}")
    raise TypeError(f"a priority must be an int, a name or a Priority, got {type(priority).__name__}")
