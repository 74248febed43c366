"""The config object."""

import os
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mmfoundation.config.arguments import add_arguments
from mmfoundation.config.config_dict import ConfigDict
from mmfoundation.config.loader import Loaded, Loader, check_size, format_of, read_text
from mmfoundation.config.merge import merge, nest
from mmfoundation.config.writer import to_python, to_text
from mmfoundation.utils import StrPath, atomic_write, import_modules_from_strings
from mmfoundation.utils.errors import add_note

__all__ = ["Config"]


class Config:
    """Settings that read as attributes or as keys, with the methods of a dict.

    Args:
        cfg_dict: The settings. Dicts, lists and tuples in it are copied.
        cfg_text: The text they came from. Defaults to the content of `filename`.
        filename: The file they came from.
    """

    _cfg_dict: ConfigDict
    _filename: str | None
    _text: str

    def __init__(
        self,
        cfg_dict: dict[Any, Any] | None = None,
        cfg_text: str | None = None,
        filename: StrPath | None = None,
    ) -> None:
        if not isinstance(cfg_dict, dict | None):
            raise TypeError(f"cfg_dict must be a dict, got {type(cfg_dict).__name__}")
        cfg_dict = cfg_dict or {}
        _refuse_reserved(cfg_dict)
        check_size(cfg_dict, filename or "the config")
        if cfg_text is None:
            cfg_text = read_text(os.path.expanduser(filename)) if filename else ""
        self.__setstate__((ConfigDict(cfg_dict), os.fspath(filename) if filename else None, cfg_text))

    @staticmethod
    def fromfile(
        filename: StrPath, use_predefined_variables: bool = True, import_custom_modules: bool = True
    ) -> "Config":
        """Load a .py, .yaml or .json file and its bases. A .py config is code, and is run.

        Args:
            filename: The file.
            use_predefined_variables: Fill in `{{ fileDirname }}` and its kin.
            import_custom_modules: Import the modules that its `custom_imports` lists.
        """
        loaded = Loader(use_predefined_variables).load_file(filename)
        return Config._from_loaded(loaded, filename, import_custom_modules)

    @staticmethod
    def fromstring(cfg_str: str, file_format: str) -> "Config":
        """Load text in the format ".py", ".yaml" or ".json". Bases are relative to the current folder."""
        text = cfg_str.removeprefix("\ufeff")
        loaded = Loader().load_text(text, Path.cwd() / "<string>", format_of(file_format))
        return Config._from_loaded(loaded, None, import_custom_modules=True)

    @staticmethod
    def _from_loaded(loaded: Loaded, filename: StrPath | None, import_custom_modules: bool) -> "Config":
        text = "\n".join(f"{path}\n{text}" for path, text in loaded.texts.items())
        config = Config(loaded.values, text, filename)
        if import_custom_modules and (wanted := config.get("custom_imports")):
            try:
                import_modules_from_strings(**(wanted if isinstance(wanted, dict) else {"imports": wanted}))
            except Exception as error:
                add_note(error, f"while importing the custom_imports of {filename or 'a config'}")
                raise
        return config

    @staticmethod
    def _merge_a_into_b(a: dict[Any, Any], b: dict[Any, Any], allow_list_keys: bool = False) -> Any:
        """`b` with `a` laid over it, as a config lies over its base. mmaction's tools call it."""
        return merge(b, a, allow_list_keys)

    @staticmethod
    def auto_argparser(description: str | None = None) -> tuple[ArgumentParser, "Config"]:
        """Load the config named first on the command line, and make a parser with an option a setting."""
        first = ArgumentParser(add_help=False)
        first.add_argument("config", help="a config file")
        config = Config.fromfile(first.parse_known_args()[0].config)
        parser = ArgumentParser(description=description, parents=[first], conflict_handler="resolve")
        add_arguments(parser, config._cfg_dict)
        return parser, config

    @property
    def filename(self) -> str | None:
        return self._filename

    @property
    def text(self) -> str:
        """The source of the file and its bases, each under its path."""
        return self._text

    @property
    def pretty_text(self) -> str:
        """The current settings as formatted Python. An object with no source form shows as its repr."""
        return to_python(self._cfg_dict, strict=False)

    def dump(self, file: StrPath | None = None) -> str | None:
        """Write the settings, atomically, in the format of the file's suffix.

        Without `file`, return the text in the format that the config came from, or else as Python.
        """
        text = to_text(self._cfg_dict.to_dict(), format_of(file or self.filename or ".py"))
        if file is None:
            return text
        with atomic_write(file, "w") as stream:
            stream.write(text)
        return None

    def merge_from_dict(self, options: Mapping[str, Any], allow_list_keys: bool = True) -> None:
        """Apply options such as `{"model.depth": 50}`. If one of them fails, nothing changes.

        Args:
            options: Values by dotted key. A dict is merged in, as a child config's would be.
            allow_list_keys: Let digits index a list, as in "pipeline.0.type".
        """
        changes = nest(options)
        _refuse_reserved(changes)
        vars(self)["_cfg_dict"] = merge(self._cfg_dict, changes, allow_list_keys)

    def copy(self) -> "Config":
        """A shallow copy, like a dict's. Use `copy.deepcopy` before changing nested settings."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _cfg_dict=self._cfg_dict.copy())
        return twin

    def __getattr__(self, name: str) -> Any:
        # Special methods are not forwarded, or deepcopy would find the dict's and return a dict.
        if name == "_cfg_dict" or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        return getattr(self._cfg_dict, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse_reserved([name])
        setattr(self._cfg_dict, name, ConfigDict(value) if isinstance(value, dict) else value)

    def __delattr__(self, name: str) -> None:
        if name not in self:
            raise AttributeError(name)
        del self[name]

    def __getitem__(self, key: Any) -> Any:
        return self._cfg_dict[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _refuse_reserved([key])
        self._cfg_dict[key] = ConfigDict(value) if isinstance(value, dict) else value

    def __delitem__(self, key: Any) -> None:
        del self._cfg_dict[key]

    def __contains__(self, key: object) -> bool:
        return key in self._cfg_dict

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cfg_dict)

    def __len__(self) -> int:
        return len(self._cfg_dict)

    def __eq__(self, other: object) -> bool:
        return self._cfg_dict == (other._cfg_dict if isinstance(other, Config) else other)

    def __repr__(self) -> str:
        return f"Config (path: {self.filename}): {self._cfg_dict!r}"

    # The state has mmcv's layout, so that its pickles load.
    def __getstate__(self) -> tuple[ConfigDict, str | None, str]:
        return self._cfg_dict, self._filename, self._text

    def __setstate__(self, state: tuple[ConfigDict, str | None, str]) -> None:
        vars(self).update(zip(("_cfg_dict", "_filename", "_text"), state, strict=True))


def _refuse_reserved(keys: Iterable[Any]) -> None:
    for key in keys:
        if key in ("filename", "text", "pretty_text"):
            raise KeyError(f"{key} cannot be a top-level setting: it is a property of Config")
