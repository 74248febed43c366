"""The registry and its default build function."""

import difflib
import pkgutil
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from mmfoundation.registry.origin import Origin
from mmfoundation.registry.plugins import load_plugins, plugin_scopes
from mmfoundation.utils import is_seq_of
from mmfoundation.utils.errors import add_note

__all__ = ["Registry", "build_from_cfg"]

_Factory = TypeVar("_Factory", bound=Callable[..., Any])
_Names = str | Sequence[str] | None

_SCOPE_ALIASES = {"mmcv": "mmfoundation"}


class Registry:
    """Classes and functions by name, in a tree with one scope for each package.

    `Name` is looked up here and then in each ancestor. `scope.Name` and `outer.inner.Name` work from
    anywhere in the tree.

    Args:
        name: What it holds, for messages.
        build_func: Called by `build` as `build_func(cfg, registry=self)`. Defaults to the parent's,
            or else to `build_from_cfg`.
        parent: The registry to join as a child.
        scope: The prefix of its names. Defaults to the calling code's top-level package.
    """

    def __init__(
        self,
        name: str,
        build_func: Callable[..., Any] | None = None,
        parent: "Registry | None" = None,
        scope: str | None = None,
    ) -> None:
        if parent is not None and not isinstance(parent, Registry):
            raise TypeError(f"parent must be a Registry, got {type(parent).__name__}")
        if scope is None:
            scope = self.infer_scope()
        if not isinstance(scope, str) or not scope or "." in scope:
            raise ValueError(f"scope must be a name without dots, got {scope!r}")
        self._name = name
        self._scope = _SCOPE_ALIASES.get(scope, scope)
        self._origin = Origin.of_caller()
        self._module_dict: dict[str, Any] = {}
        self._origins: dict[str, Origin] = {}
        self._lazy: dict[str, str] = {}
        self._children: dict[str, Registry] = {}
        self.parent = parent
        self.build_func: Callable[..., Any] = build_func or getattr(parent, "build_func", build_from_cfg)
        if parent is not None:
            parent._adopt(self)

    @property
    def name(self) -> str:
        return self._name

    @property
    def scope(self) -> str:
        return self._scope

    @property
    def module_dict(self) -> dict[str, Any]:
        """This registry's own entries, as a live dict. A lazy entry joins it once it is imported."""
        return self._module_dict

    @property
    def children(self) -> dict[str, "Registry"]:
        """The registries directly below, by scope."""
        return self._children

    def __len__(self) -> int:
        return len(self._names())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._locate(key) is not None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, scope={self.scope!r}, items={self._names()})"

    @staticmethod
    def infer_scope() -> str:
        """The top-level package of the calling code."""
        return Origin.of_caller().module.partition(".")[0]

    @staticmethod
    def split_scope_key(key: str) -> tuple[str | None, str]:
        """Split off the first scope: "a.b.Name" gives ("a", "b.Name") and "Name" gives (None, "Name")."""
        scope, dot, rest = key.partition(".")
        return (scope, rest) if dot else (None, key)

    def get(self, key: str) -> Any:
        """Return what `key` names, or None. A lazy entry or a plugin is imported now."""
        if not isinstance(key, str):
            raise TypeError(f"a name in the {self.name} registry is a str, got {key!r}")
        found = self._locate(key)
        if found is None:
            return None
        owner, name = found
        if name not in owner._module_dict:
            owner._module_dict.setdefault(name, pkgutil.resolve_name(owner._lazy[name]))
        return owner._module_dict[name]

    def build(self, *args: Any, **kwargs: Any) -> Any:
        """Build an object from a config with `build_func`."""
        return self.build_func(*args, registry=self, **kwargs)

    @overload
    def register_module(
        self, name: _Names = None, force: bool = False, module: None = None
    ) -> Callable[[_Factory], _Factory]: ...
    @overload
    def register_module(self, name: _Names = None, force: bool = False, *, module: _Factory) -> _Factory: ...
    @overload
    def register_module(self, name: _Names, force: bool, module: _Factory) -> _Factory: ...
    @overload
    def register_module(self, name: _Factory, force: bool = False) -> _Factory: ...
    def register_module(self, name: Any = None, force: bool = False, module: Any = None) -> Any:
        """Register a class or a function, as a decorator (with or without parentheses) or as a call.

        Args:
            name: One name or several. Defaults to the object's `__name__`.
            force: Replace whatever holds the name.
            module: The class or function. Without it, a decorator is returned.

        Raises:
            KeyError: Another definition holds the name. Running a cell again or reloading a module
                replaces its own entries instead.
        """
        if callable(name) and module is None:
            name, module = None, name
        if not (name is None or is_seq_of(name, str)):
            raise TypeError(f"name must be a str or a sequence of str, got {name!r}")
        if not isinstance(force, bool):
            raise TypeError(f"force must be True or False, got {force!r}")

        def register(factory: _Factory) -> _Factory:
            self._register_module(factory, name, force)
            return factory

        return register if module is None else register(module)

    def deprecated_register_module(self, cls: Any = None, force: bool = False) -> Any:
        """The old spelling of `register_module(module=cls)`."""
        return self.register_module(force=force, module=cls)

    def register_lazy(self, name: str, target: str, force: bool = False) -> None:
        """Register `target`, written "package.module:Attribute", to be imported on first use.

        Its package may register the real thing under the same name when it is imported.
        """
        if not isinstance(name, str) or not isinstance(target, str):
            raise TypeError(f"name and target must be strings, got {name!r} and {target!r}")
        module, _, attribute = target.partition(":")
        if not module or not attribute:
            raise ValueError(f"target must read 'package.module:Attribute', got {target!r}")
        is_same = self._lazy.get(name) == target or _is_target(self._module_dict.get(name), target)
        if force:
            self._module_dict.pop(name, None)
            self._origins.pop(name, None)
        elif self._holds(name) and not is_same:
            raise self._clash(name, target, Origin.of_caller())
        self._lazy[name] = target
        self._origins.setdefault(name, Origin.of_caller())

    def _register_module(self, module: Any, module_name: _Names = None, force: bool = False) -> None:
        if not callable(module):
            raise TypeError(f"only a class or a function can be registered, got {module!r}")
        names = module_name or getattr(module, "__name__", None)
        if names is None:
            raise TypeError(f"{module!r} has no __name__, so it needs a name to be registered under")
        origin = Origin.of_caller()
        names = [names] if isinstance(names, str) else names
        # Check every name first, so that a clash registers none of them.
        for name in [name for name in names if force or self._may_take(name, module, origin)]:
            self._module_dict[name] = module
            self._origins[name] = origin

    def _may_take(self, name: str, factory: Any, origin: Origin) -> bool:
        """Whether `factory` gets `name`. Raises on a clash."""
        held, earlier = self._module_dict.get(name), self._origins.get(name)
        if not self._holds(name) or held is factory:
            return True
        if earlier and origin.reruns(earlier) and _title(held) == _title(factory):
            return True
        if name in self._lazy and _is_target(factory, self._lazy[name]):
            return held is None  # An override that was forced before this import stays.
        raise self._clash(name, _title(factory), origin)

    def _clash(self, name: str, newcomer: str, origin: Origin) -> KeyError:
        holder = _title(self._module_dict[name]) if name in self._module_dict else self._lazy[name]
        if name in self._origins:
            holder += f" ({self._origins[name].place})"
        return KeyError(
            f"{name} is already registered in {self.name} as {holder}, so {newcomer} ({origin.place}) "
            "needs another name, a child registry of its own, or force=True"
        )

    def _adopt(self, child: "Registry") -> None:
        held = self._children.get(child.scope)
        if held is not None and not (held.name == child.name and child._origin.reruns(held._origin)):
            raise KeyError(
                f"the scope {child.scope} below {self.name} is taken by {held.name} ({held._origin.place}), "
                f"so {child.name} ({child._origin.place}) needs another scope"
            )
        self._children[child.scope] = child

    def _holds(self, name: str) -> bool:
        return name in self._module_dict or name in self._lazy

    def _names(self) -> list[str]:
        return sorted({*self._module_dict, *self._lazy})

    def _lineage(self) -> list["Registry"]:
        """This registry and its ancestors, the root last."""
        return [self] if self.parent is None else [self, *self.parent._lineage()]

    def _subtree(self) -> Iterator["Registry"]:
        yield self
        for child in self._children.values():
            yield from child._subtree()

    def _full_key(self, name: str) -> str:
        """A key that finds this registry's `name` from anywhere."""
        below_root = self._lineage()[:-1] or [self]
        return ".".join([*(registry.scope for registry in reversed(below_root)), name])

    def _locate(self, key: str) -> tuple["Registry", str] | None:
        """The registry that holds `key`, and the name there."""
        for registry in self._lineage():
            if registry._holds(key):
                return registry, key
        if "." not in key:
            return None
        if (found := self._locate_scoped(key)) is None:
            load_plugins(key.split(".")[:-1])
            found = self._locate_scoped(key)
        return found

    def _locate_scoped(self, key: str) -> tuple["Registry", str] | None:
        scope, _, rest = key.partition(".")
        scope = _SCOPE_ALIASES.get(scope, scope)

        def matches(registries: Iterator[Registry]) -> list[tuple[Registry, str]]:
            return [found for top in registries if top.scope == scope and (found := top._descend(rest))]

        # Ancestors and their children come first, so a distant namesake cannot change what a key means.
        lineage = self._lineage()
        if near := matches(relative for node in lineage for relative in (node, *node.children.values())):
            return near[0]
        far = matches(lineage[-1]._subtree())
        if len(far) > 1:
            raise KeyError(f"{key} is ambiguous: write {' or '.join(r._full_key(name) for r, name in far)}")
        return far[0] if far else None

    def _descend(self, key: str) -> tuple["Registry", str] | None:
        if self._holds(key):
            return self, key
        scope, _, rest = key.partition(".")
        child = self._children.get(scope)
        return None if child is None else child._descend(rest)

    def _explain_miss(self, key: str) -> str:
        lineage = self._lineage()
        tree = list(lineage[-1]._subtree())
        *scopes, wanted = key.split(".")
        entries = [(registry, name) for registry in tree for name in registry._names()]
        close = difflib.get_close_matches(wanted.lower(), {name.lower() for _, name in entries})
        guesses = [
            f"{name if r in lineage and not scopes else r._full_key(name)} (scope {r.scope})"
            for match in close
            for r, name in entries
            if name.lower() == match
        ]
        known = {registry.scope for registry in tree} | plugin_scopes()
        sentences = [f"{key} is not in the {self.name} registry."]
        if guesses:
            sentences.append(f"Did you mean {' or '.join(guesses)}?")
        if not guesses or any(_SCOPE_ALIASES.get(scope, scope) not in known for scope in scopes):
            sentences.append(f"The scopes are {', '.join(sorted(known))}.")
            sentences.append("Import the module that registers it, or list that module in custom_imports.")
        return " ".join(sentences)


def build_from_cfg(
    cfg: Mapping[str, Any], registry: Registry, default_args: Mapping[str, Any] | None = None
) -> Any:
    """Call what `cfg["type"]` names, with the rest of `cfg` as keyword arguments.

    An error from the call is raised as it is, with a note saying which config was being built.

    Args:
        cfg: The config, which is left unchanged. Its "type" is a registered name, a class or a function.
        registry: Where to look the name up.
        default_args: Values for the keys that `cfg` lacks.
    """
    if not isinstance(cfg, Mapping):
        raise TypeError(f"cfg must be a dict with a 'type', got {type(cfg).__name__}")
    if not isinstance(registry, Registry):
        raise TypeError(f"registry must be a Registry, got {type(registry).__name__}")
    if not isinstance(default_args, Mapping | None):
        raise TypeError(f"default_args must be a dict or None, got {type(default_args).__name__}")
    arguments = {**(default_args or {}), **cfg}
    if "type" not in arguments:
        raise KeyError(
            f"a config for the {registry.name} registry needs a 'type', got only {list(arguments)}"
        )
    kind = arguments.pop("type")
    factory = kind if callable(kind) else registry.get(kind)
    if factory is None:
        raise KeyError(registry._explain_miss(kind))
    try:
        return factory(**arguments)
    except Exception as error:
        add_note(error, f"while building {_abridged({'type': kind, **arguments})}")
        raise


def _abridged(cfg: Mapping[str, Any]) -> str:
    """Every key of `cfg`, with long values cut short."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 120
    return f"dict({', '.join(f'{key}={brief.repr(value)}' for key, value in cfg.items())})"


def _title(factory: Any) -> str:
    """A factory's dotted name, which a new run of the same definition shares."""
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{named.__module__}.{named.__qualname__}"


def _is_target(factory: Any, target: str) -> bool:
    """Whether `factory` is what a lazy entry promises, judged without importing anything."""
    module, _, attribute = target.partition(":")
    if factory is None:
        return False
    if getattr(sys.modules.get(module), "__dict__", {}).get(attribute) is factory:
        return True
    # A decorator runs before the name is bound, and `module` may only re-export the class.
    home = _title(factory).split(".")
    return home[0] == module.partition(".")[0] and home[-1] == attribute.rpartition(".")[2]
