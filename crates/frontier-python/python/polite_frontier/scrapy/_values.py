"""The values of `meta` and `cb_kwargs` as JSON.

A state may be shared, so reading one never unpickles, imports or calls what it names. A JSON object always has
one key, which says what kind of value it is.
"""

from __future__ import annotations

import base64
import dataclasses
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from scrapy import Item


class UnstorableError(Exception):
    """A value would not come back from the state as it went in."""


def name_of(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    if _find(name) is not kind:
        raise UnstorableError(f"the class {kind.__qualname__} cannot be found by its name")
    return name


def class_named(name: str, is_allowed: Callable[[type], bool]) -> Any:
    kind = _find(name)
    if not isinstance(kind, type) or not is_allowed(kind):
        raise ValueError(f"this spider has loaded no fitting class named {name}")
    return kind


def _find(name: str) -> object:
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        # Not `getattr`, with which a module can import another.
        found = getattr(found, "__dict__", {}).get(part)
    return found


def encode(value: Any) -> Any:
    # By exact type, since a subclass would come back as its base.
    kind = type(value)
    if value is None or kind in (str, int, bool, float):
        return value
    if isinstance(value, str) and kind.__module__ == "lxml.etree":
        # Text that remembers its element, as `CrawlSpider` puts in `link_text`.
        return str(value)
    if kind is list:
        return [encode(item) for item in value]
    if kind is dict:
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if kind is bytes:
        return {"bytes": base64.b64encode(value).decode()}
    if kind in (tuple, set, frozenset):
        return {kind.__name__: [encode(item) for item in value]}
    if kind in (date, Decimal) or (kind is datetime and isinstance(value.tzinfo, timezone | None)):
        return {kind.__name__: str(value)}
    if kind is timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, Item):
        return {"item": [name_of(kind), encode(dict(value))]}
    if dataclasses.is_dataclass(kind):
        return {"dataclass": [name_of(kind), encode(_attributes(value))]}
    raise UnstorableError(f"it holds a value of the type {kind.__qualname__}")


def _attributes(instance: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(instance) if hasattr(instance, field.name)]
    if not getattr(instance, "__dict__", {}).keys() <= set(names):
        raise UnstorableError(f"its {type(instance).__qualname__} has attributes that are no fields")
    return {name: getattr(instance, name) for name in names}


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    [(kind, content)] = data.items()
    return _DECODERS[kind](content)


def _item(content: list[Any]) -> Any:
    item = object.__new__(class_named(content[0], lambda kind: issubclass(kind, Item)))
    Item.__init__(item, decode(content[1]))
    return item


def _dataclass(content: list[Any]) -> Any:
    instance = object.__new__(class_named(content[0], dataclasses.is_dataclass))
    attributes = decode(content[1])
    for field in dataclasses.fields(instance):
        if field.name in attributes:
            object.__setattr__(instance, field.name, attributes[field.name])
    return instance


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "dict": lambda pairs: {decode(key): decode(item) for key, item in pairs},
    "bytes": base64.b64decode,
    "tuple": lambda items: tuple(decode(items)),
    "set": lambda items: set(decode(items)),
    "frozenset": lambda items: frozenset(decode(items)),
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Decimal": Decimal,
    "timedelta": lambda parts: timedelta(*parts),
    "item": _item,
    "dataclass": _dataclass,
}
