"""Damages a valid input: its bytes, or the values inside it if it is JSON."""

import json
import math
from contextlib import suppress

_PIECES = [
    b"\0", b"\xff", b"\xef\xbb\xbf", b"\n", b"\r\n", b"\n\n", b'"', b"\\", b"[", b"{", b"&a ", b"*a", b"<<: ", b"? ",
    b"!!binary ", b"!!set ", b"!!int ", b"!!float ", b"!!bool ", b"!!timestamp ", b"2026-13-45", b"1e999", b"nan",
    b"-1", b"9" * 5000, b"\\ud800", b"../", b"%", b"=", b"[" * 2000, b"--", b";",
]  # fmt: skip
_VALUES = [
    None, True, False, 0, -1, 0.5, 2**31, 2**63, 10**400, 1e308, math.inf, math.nan, "", " ", ".", "..", "../x", "a/b",
    "a\0b", "\ud800", "é" * 300, "a/" * 90 + "a", "(", "[]", [], {}, [[]], [None], [{}], {"": {}}, ["a", 1],
]  # fmt: skip


def mutate(data, random):
    for _ in range(random.randint(1, 3)):
        data = (random.random() < 0.7 and _with_another_value(data, random)) or _with_other_bytes(
            data, random
        )
    return data


def _with_other_bytes(data, random):
    start, other = (random.randint(0, len(data)) for _ in range(2))
    piece = random.choice([b"", random.randbytes(1), data[other : other + 40], random.choice(_PIECES)])
    return data[:start] + piece + data[start + random.choice([0, 1, len(piece), 8]) :]


def _with_another_value(data, random):
    with suppress(ValueError, RecursionError):
        top = [json.loads(data)]
        places = list(_places(top))
        holder, key = random.choice(places)
        donor, donor_key = random.choice(places)
        match random.randrange(8):
            case 0 if holder is not top:
                del holder[key]
            case 1:
                holder[key] = json.loads(json.dumps(donor[donor_key]))
            case 2:
                for _ in range(random.choice([1, 60, 400])):
                    holder[key] = [holder[key]]
            case 3 if isinstance(holder, dict):
                holder[str(random.choice([donor_key, *_VALUES]))] = holder[key]
            case _:
                holder[key] = random.choice(_VALUES)
        return json.dumps(top[0]).encode()
    return None


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
