"""The JSON form of messages in a job's files.

It differs from protobuf's own where people read it: enums are short and in lower case, durations are
seconds, and an unset score is `null` rather than absent.
"""

import json
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

M = TypeVar("M", bound=Message)
# Worked out once for each type, since a large job's report converts a million fields. None changes nothing.
_Convert = Callable[[Any], Any] | None


def seconds(duration: Duration) -> float:
    return duration.ToMicroseconds() / 1e6


def to_dict(message: Message, *, sparse: bool = False) -> dict[str, Any]:
    """With `sparse`, defaults are left out, so that a field added later changes no digest."""
    return _encoder(message.DESCRIPTOR, sparse)(message)


def dumps(message: Message, *, sparse: bool = False) -> bytes:
    return json.dumps(to_dict(message, sparse=sparse), indent=2, ensure_ascii=False).encode() + b"\n"


def loads(data: bytes, kind: type[M]) -> M:
    """Raises ValueError for anything that `dumps` could not have written."""
    try:
        return kind(**(_decoder(kind.DESCRIPTOR) or dict)(json.loads(data)))
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"not a {kind.__name__}: {error!r}") from error


def enum_name(enum: Any, number: int) -> str:
    """`enum` is a descriptor, such as `Cause.DESCRIPTOR`."""
    return _enum_names(enum).get(number, "unspecified")


@cache
def _enum_names(enum: Any) -> dict[int, str]:
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _for_field(field: Any, for_value: Callable[[Any], _Convert]) -> _Convert:
    if _is_map(field):
        item = for_value(field.message_type.fields[1])
        return lambda values: {key: item(values[key]) if item else values[key] for key in sorted(values)}
    convert = for_value(field)
    if field.is_repeated:
        return (lambda values: list(map(convert, values))) if convert else list
    return convert


@cache
def _encoder(descriptor: Any, sparse: bool) -> Callable[[Message], dict[str, Any]]:
    def for_value(field: Any) -> _Convert:
        if field.enum_type:
            return partial(enum_name, field.enum_type)
        if field.message_type is Duration.DESCRIPTOR:
            return seconds
        if field.message_type is Timestamp.DESCRIPTOR:
            return Timestamp.ToJsonString
        return _encoder(field.message_type, sparse) if field.message_type else None

    plan = {field: (field.name, _for_field(field, for_value)) for field in descriptor.fields}
    always = [] if sparse else descriptor.fields
    containers = [(field.name, dict if _is_map(field) else list) for field in always if field.is_repeated]
    defaults = {field.name: _default(field) for field in always}

    def encode(message: Message) -> dict[str, Any]:
        encoded = defaults.copy()
        for field, value in message.ListFields():
            name, convert = plan[field]
            encoded[name] = convert(value) if convert else value
        for name, empty in containers:
            encoded[name] = encoded[name] or empty()
        return encoded

    return encode


def _default(field: Any) -> Any:
    if field.has_presence or field.is_repeated:
        return None
    return enum_name(field.enum_type, 0) if field.enum_type else field.default_value


@cache
def _decoder(descriptor: Any) -> _Convert:
    """Gives the arguments of the message's constructor, which skips a None and refuses an unknown name."""
    plan = [
        (field.name, convert) for field in descriptor.fields if (convert := _for_field(field, _value_decoder))
    ]

    def decode(values: dict[str, Any]) -> dict[str, Any]:
        for name, convert in plan:
            if values.get(name) is not None:
                values[name] = convert(values[name])
        return values

    return decode if plan else None


def _value_decoder(field: Any) -> _Convert:
    if field.enum_type:
        return {name: number for number, name in _enum_names(field.enum_type).items()}.__getitem__
    if field.message_type is Duration.DESCRIPTOR:
        return lambda value: timedelta(seconds=value)
    if field.message_type is Timestamp.DESCRIPTOR:
        return _timestamp
    return _decoder(field.message_type) if field.message_type else None


def _timestamp(text: str) -> Timestamp:
    timestamp = Timestamp()
    timestamp.FromJsonString(text)
    return timestamp
