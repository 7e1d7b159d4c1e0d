"""Reads a request's body and query the ways in which a site might."""

import json
import math
import re
import secrets
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import brotli
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from clawjury import json_extent

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 64 << 20
MAX_DEPTH = 200
MAX_FIELDS = 100_000
# A form is sent in its page's charset and does not say which, so the guard has to try each.
_FORM_CHARSETS = (
    "utf-8", "cp1252", "cp932", "gb18030", "cp949", "big5hkscs", "euc_jp", "cp1251", "koi8_r", "cp1250",
    "iso8859_2", "iso8859_15", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "latin-1",
)  # fmt: skip
_NO_CHARSET = re.compile("punycode|idna", re.IGNORECASE)
_PIECE = re.compile(rb".{1,65536}[^%]*", re.DOTALL)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Undecidable(Exception):
    """Whether the request matches cannot be known, so it must be blocked."""


class Reading(NamedTuple):
    format: str  # json, form, multipart, text, empty or unreadable
    value: Any


class Upload(dict[str, Any]):
    """A file in a multipart body: its `filename`, and its `size` unless the browser withheld its bytes."""


@dataclass(frozen=True)
class Body:
    parts: Sequence[bytes | None] = ()  # None where the browser withholds bytes.
    content_type: str = ""
    content_encoding: str = ""
    limit: int = MAX_BYTES

    def readings(self) -> Iterator[Reading]:
        """At least one reading, the likeliest first. Raises Undecidable if there is none."""
        media_type, options = parse_options_header(self.content_type.encode(errors="replace"))
        media_type, charset = media_type.lower(), options.get(b"charset", b"").decode("latin-1")
        # Python's own, and no site's. Decoding it takes the square of the length.
        charset = "" if _NO_CHARSET.search(charset) else charset
        gap = secrets.token_hex().encode()
        data = b"".join(gap if part is None else part for part in self.parts)
        if len(data) > self.limit:
            raise Undecidable(f"the body is larger than {self.limit >> 20} MB")
        is_multipart = media_type.startswith(b"multipart/")
        if None in self.parts and (self.content_encoding or not is_multipart):
            raise Undecidable("the browser withholds the body, as it does for a stream or a file on disk")
        if not data:
            return iter([Reading("empty", None)])
        for coding in reversed(self.content_encoding.lower().split(",")):
            data = _decompress(coding.strip(), data, self.limit)
        if is_multipart:
            return _decode_fields("multipart", _multipart(data, options.get(b"boundary"), gap), charset)
        return _read_plain(data, media_type, charset)


def read_query(url: str) -> Iterator[Reading]:
    query = url.partition("#")[0].partition("?")[2]
    return _decode_fields("form", _form(query.encode(errors="replace")), "")


def _decompress(coding: str, data: bytes, limit: int) -> bytes:
    if coding in ("", "identity"):
        return data
    try:
        if coding == "br":
            stream = brotli.Decompressor()
            plain: bytes = stream.process(data, output_buffer_limit=limit)
            whole = stream.is_finished()
        elif coding in ("gzip", "x-gzip", "deflate", "zstd"):
            stream = zstd.ZstdDecompressor() if coding == "zstd" else zlib.decompressobj(zlib.MAX_WBITS | 32)
            plain = stream.decompress(data, limit)
            whole = stream.eof and not stream.unused_data
        else:
            raise Undecidable(f"the body has an unknown encoding, {coding[:40]!r}")
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise Undecidable(f"the body is not valid {coding}: {error}") from error
    if not whole:
        raise Undecidable(f"the {coding} body is not one whole stream of at most {limit >> 20} MB")
    return plain


def _read_plain(data: bytes, media_type: bytes, charset: str) -> Iterator[Reading]:
    texts: list[str | bytes] = [data]
    if charset:
        with suppress(LookupError, ValueError):
            texts.insert(0, data.decode(charset).removeprefix("\ufeff"))
    if documents := [reading for text in texts if (reading := _json(text))]:
        return iter(documents)
    if isinstance(texts[0], str) and b"\0" in data:
        data, charset = texts[0].encode(errors="replace"), "utf-8"
    # Sites put a form under any type, but what opens like JSON and does not parse may parse for the site.
    if _BINARY.search(data) or data.lstrip()[:1] in (b"{", b"["):
        raise Undecidable("the body is neither valid JSON nor a form")
    if b"=" in data and media_type == b"text/plain" and data.endswith(b"\r\n"):
        # What an HTML form sends as text/plain: a field a line, not escaped.
        lines = [line.partition(b"=")[::2] for line in data.split(b"\r\n", MAX_FIELDS)[:-1]]
        return chain(_decode_fields("form", lines, charset), _decode_fields("form", _form(data), charset))
    if b"=" in data:
        return _decode_fields("form", _form(data), charset)
    if b"json" in media_type:
        raise Undecidable("the body is not the JSON that its type declares")
    try:
        return iter([Reading("text", data.decode(charset or "utf-8"))])
    except (LookupError, ValueError):
        raise Undecidable("the body is not text") from None


def _json(text: str | bytes) -> Reading | None:
    if json_extent.is_too_many(text):
        raise Undecidable(f"the body holds more than {json_extent.MAX_TOKENS:,} values or lines")
    try:
        # Evidence is JSON too, which has no NaN or Infinity.
        value = json.loads(
            text, parse_constant=str, parse_float=lambda s: f if math.isfinite(f := float(s)) else s
        )
    except (ValueError, RecursionError):
        return None
    if json_extent.is_too_deep([value], MAX_DEPTH):
        raise Undecidable(f"the body is nested more than {MAX_DEPTH} deep")
    return Reading("json", value)


def _form(data: bytes) -> list[tuple[bytes, bytes]]:
    if data.count(b"&") >= MAX_FIELDS:
        raise Undecidable(f"the form has more than {MAX_FIELDS} fields")
    pairs = (pair.partition(b"=") for pair in data.replace(b"+", b" ").split(b"&") if pair)
    return [(_unquote(name), _unquote(value)) for name, _, value in pairs]


def _unquote(text: bytes) -> bytes:
    """In pieces, since `unquote_to_bytes` takes a hundred bytes of memory for each escape."""
    return b"".join(map(unquote_to_bytes, _PIECE.findall(text)))


def _multipart(data: bytes, boundary: bytes | None, gap: bytes) -> list[tuple[bytes, bytes | Upload]]:
    fields: list[tuple[bytes, bytes | Upload]] = []
    gaps_in_files = 0

    def on_field(field: Field) -> None:
        fields.append((field.field_name or b"", field.value or b""))

    def on_file(file: File) -> None:
        nonlocal gaps_in_files
        file.file_object.seek(0)
        gaps_in_files += (gaps := file.file_object.read().count(gap))
        filename = (file.file_name or b"").decode(errors="replace")
        known = {"bytes_withheld": True} if gaps else {"size": file.size}
        fields.append((file.field_name or b"", Upload(filename=filename, **known)))

    if not boundary or b"--" + boundary + b"--" not in data or data.count(b"--" + boundary) > MAX_FIELDS:
        raise Undecidable(f"the multipart body lacks its boundary, or has more than {MAX_FIELDS} fields")
    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(data)}
        parser = FormParser("multipart/form-data", on_field, on_file, boundary=boundary, config=in_memory)
        parser.write(data)
        parser.finalize()
    except (FormParserError, ValueError) as error:
        raise Undecidable(f"the multipart body is malformed: {error}") from error
    if gaps_in_files != data.count(gap):
        raise Undecidable("the browser withholds a field of the form")
    return fields


def _decode_fields(
    format: str, fields: Iterable[tuple[bytes, bytes | Upload]], declared: str
) -> Iterator[Reading]:
    is_ascii = all(
        name.isascii() and (isinstance(value, Upload) or value.isascii()) for name, value in fields
    )
    for charset in ("utf-8",) if is_ascii else (declared, *_FORM_CHARSETS):
        grouped: dict[str, list[Any]] = {}
        try:
            for name, value in fields:
                text = value if isinstance(value, Upload) else value.decode(charset)
                grouped.setdefault(name.decode(charset), []).append(text)
        except (LookupError, ValueError):
            continue
        yield Reading(
            format, {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}
        )
