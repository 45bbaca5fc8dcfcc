"""HDL as JSON and YAML. Reading builds plain data and never runs code."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from hdl.errors import HDLError, located
from hdl.limits import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP, check_size
from hdl.writing import write_text

SUFFIXES = (".json", ".yaml", ".yml")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _refuse_repeats([str(key.value) for key, _ in node.value])
        if any(key.value == "<<" for key, _ in node.value):
            raise HDLError("merge keys (<<) are not read. Use `_extends`, or a plain alias.")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    pass


# YAML 1.1 would read 1e-3 as a string.
for _dialect in (_Loader, _Dumper):
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the HDL dict in a .json, .yaml or .yml file."""
    path = _checked(path)
    with located(str(path)):
        if not path.is_file():
            raise HDLError("there is no such file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise HDLError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.")
        try:
            text = path.read_text(encoding="utf-8-sig")
            is_json = path.suffix.lower() == ".json"
            description = json.loads(text, object_pairs_hook=_dict) if is_json else _yaml(text)
        except UnicodeDecodeError:
            raise HDLError("the file is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise HDLError(TOO_DEEP) from None
        except (json.JSONDecodeError, yaml.YAMLError) as error:
            raise HDLError(f"cannot be read: {' '.join(str(error).split())}") from None
        if not isinstance(description, dict):
            raise HDLError("the file must hold a mapping of edges, such as 'num->target: linear'.")
        check_size(description)
    return description


def write(description: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write an HDL dict as JSON or YAML, by the path's ending."""
    path = _checked(path)
    is_json = path.suffix.lower() == ".json"
    text = json.dumps(plain(description), indent=2) + "\n" if is_json else to_yaml(description)
    write_text(path, text)


def to_yaml(description: Mapping[str, Any]) -> str:
    data = plain(description)
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 120}
    nested = any(isinstance(value, dict | list) for value in data.values())
    return yaml.dump(data, Dumper=_Dumper, default_flow_style=None if nested else False, **options)


def plain(description: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a description to JSON's types. Any other object is an error that names its edge."""
    written = {}
    for key, value in description.items():
        with located(f"Edge {key!r}"):
            written[key] = _plain(value)
    return written


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    name = type(value).__name__
    raise HDLError(
        f"a {name} object cannot be written to a file. Give its class a name with "
        f"register('my_name', {name}), and keep its parameters to plain values."
    )


def _yaml(text: str) -> Any:
    # The event stream needs no recursion, so depth is checked before anything is built.
    depth = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise HDLError(TOO_DEEP)
    return yaml.load(text, Loader=_Loader)


def _dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats([key for key, _ in pairs])
    return dict(pairs)


def _refuse_repeats(keys: Sequence[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise HDLError(f"the key {repeated[0]!r} is written twice. Keep one.")


def _checked(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise HDLError(f"{path}: an HDL file's name ends in one of {', '.join(SUFFIXES)}.")
    return Path(path)
