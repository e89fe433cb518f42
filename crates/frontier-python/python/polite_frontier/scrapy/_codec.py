"""A Scrapy request as JSON."""

from __future__ import annotations

import inspect
from typing import Any

from scrapy import Request, Spider
from scrapy.http.request import NO_CALLBACK

from ._values import UnstorableError, class_named, decode, encode, name_of

CALLBACKS = ("callback", "errback")
# Whatever equals a new request's is left out.
_BLANK = Request("data:,")
_DEFAULTS = {name: getattr(_BLANK, name) for name in Request.attributes if name != "url"}


class Codec:
    """It stores callbacks by their names on the spider, as `JOBDIR` does."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._names: dict[object, str] = {}

    def encode(self, request: Request) -> dict[str, Any]:
        """Its attributes apart from the URL. It raises `UnstorableError`."""
        fields: dict[str, Any] = {}
        if type(request) is not Request:
            fields["class"] = name_of(type(request))
        for name in request.attributes:
            value = getattr(request, name)
            if name == "url" or (name in _DEFAULTS and value == _DEFAULTS[name] and "class" not in fields):
                continue
            if name in CALLBACKS:
                fields[name] = value and self._name_of_method(value)
                continue
            try:
                fields[name] = encode(dict(value) if name == "headers" else value)
            except RecursionError:
                raise UnstorableError(f"its {name} contains itself") from None
        return fields

    def decode(self, url: str, fields: dict[str, Any]) -> Request:
        """It raises whatever a damaged record, or one of another spider, leads to."""
        kind: type[Request] = Request
        if "class" in fields:
            kind = class_named(fields["class"], lambda kind: issubclass(kind, Request))
        arguments = {
            name: self._method_named(value) if name in CALLBACKS and value else decode(value)
            for name, value in fields.items()
            if name in kind.attributes
        }
        return kind(url=url, **arguments)

    def _name_of_method(self, method: Any) -> str:
        if method is NO_CALLBACK or getattr(method, "__self__", None) is not self._spider:
            raise UnstorableError("its callback or errback is not a method of the spider")
        function = getattr(method, "__func__", None)
        if function not in self._names:
            for name, member in inspect.getmembers(type(self._spider), inspect.isfunction):
                self._names[member] = name
        if function not in self._names:
            raise UnstorableError("its callback or errback is not a method of the spider's class")
        return self._names[function]

    def _method_named(self, name: str) -> Any:
        function = getattr(type(self._spider), name, None)
        if not inspect.isfunction(function):
            raise ValueError(f"the spider has no method named {name}")
        return function.__get__(self._spider)
