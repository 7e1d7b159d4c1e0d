"""The JSON form of messages in a job's files.

It differs from protobuf's own where people read it: enums are short and in lower case, durations are
seconds, and an unset score is `null` rather than absent.
"""

import json
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

M = TypeVar("M", bound=Message)


def seconds(duration: Duration) -> float:
    return duration.ToMicroseconds() / 1e6


def to_dict(message: Message, *, sparse: bool = False) -> dict[str, Any]:
    """With `sparse`, defaults are left out, so that a field added later changes no digest."""
    present = dict(message.ListFields())
    fields: Any = present if sparse else message.DESCRIPTOR.fields
    return {
        field.name: _encode_field(field, getattr(message, field.name), sparse)
        if field in present or not field.has_presence
        else None
        for field in fields
    }


def dumps(message: Message, *, sparse: bool = False) -> bytes:
    return json.dumps(to_dict(message, sparse=sparse), indent=2, ensure_ascii=False).encode() + b"\n"


def loads(data: bytes, kind: type[M]) -> M:
    """Raises ValueError for anything that `dumps` could not have written."""
    try:
        return kind(**_decode(kind.DESCRIPTOR, json.loads(data)))
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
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


def _encode_field(field: Any, value: Any, sparse: bool) -> Any:
    if _is_map(field):
        return {key: _encode(field.message_type.fields[1], value[key], sparse) for key in sorted(value)}
    if field.is_repeated:
        return [_encode(field, item, sparse) for item in value]
    return _encode(field, value, sparse)


def _encode(field: Any, value: Any, sparse: bool) -> Any:
    if field.enum_type:
        return enum_name(field.enum_type, value)
    if isinstance(value, Duration):
        return seconds(value)
    if isinstance(value, Timestamp):
        return value.ToJsonString()
    return to_dict(value, sparse=sparse) if isinstance(value, Message) else value


def _decode(descriptor: Any, values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _decode_field(descriptor.fields_by_name[name], value)
        for name, value in values.items()
        if value is not None
    }


def _decode_field(field: Any, value: Any) -> Any:
    if _is_map(field):
        return {key: _decode_value(field.message_type.fields[1], item) for key, item in value.items()}
    if field.is_repeated:
        return [_decode_value(field, item) for item in value]
    return _decode_value(field, value)


def _decode_value(field: Any, value: Any) -> Any:
    if field.enum_type:
        return {name: number for number, name in _enum_names(field.enum_type).items()}[value]
    if field.message_type is Duration.DESCRIPTOR:
        return timedelta(seconds=value)
    if field.message_type is Timestamp.DESCRIPTOR:
        timestamp = Timestamp()
        timestamp.FromJsonString(value)
        return timestamp
    return _decode(field.message_type, value) if field.message_type else value
