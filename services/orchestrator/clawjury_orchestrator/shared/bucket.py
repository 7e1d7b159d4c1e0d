"""Jobs in an S3 bucket. It needs no conditional writes, which many stores lack or get wrong."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from clawjury.errors import InputError, Outage
from clawjury.rpc import CHUNK_BYTES
from clawjury_orchestrator.shelves import PAGE, Shelves, for_each
from clawjury_orchestrator.statuses import NotFound

# With the longest name that a job may hold, and a slash, this is the 1,024 bytes that S3 allows a key.
_MAX_PREFIX_BYTES = 123


class Bucket(Shelves):
    def __init__(self, url: str) -> None:
        """The other settings come from the `AWS_*` variables."""
        self._url = url
        try:
            self._store = S3Store.from_url(
                url,
                client_options={
                    # The default, 30 s, covers a whole download, however slowly its reader takes it.
                    "timeout": timedelta(hours=1),
                    "read_timeout": timedelta(seconds=30),
                    # With any option given here, obstore no longer reads this one.
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
                },
                # Callers decide how long an outage is worth waiting for.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            raise InputError(f"--store {url}: {_first_line(error)}") from error
        if len((self._store.prefix or "").encode()) > _MAX_PREFIX_BYTES:
            raise InputError(f"--store {url}: the prefix is longer than {_MAX_PREFIX_BYTES} bytes")

    async def names(self) -> list[str]:
        with self._as_errors():
            return list((await self._store.list_with_delimiter_async())["common_prefixes"])

    async def sizes(self, folder: str) -> AsyncIterator[dict[str, int]]:
        with self._as_errors():
            async for page in self._store.list(folder, chunk_size=PAGE):
                yield {found["path"]: found["size"] for found in page}

    async def read(self, name: str) -> AsyncIterator[bytes]:
        with self._as_errors(name):
            async for data in (await self._store.get_async(name)).stream(CHUNK_BYTES):
                yield bytes(data)

    async def put(self, files: Mapping[str, Path]) -> None:
        with self._as_errors():
            await for_each(files, lambda name: self._store.put_async(name, files[name], max_concurrency=2))

    async def delete(self, names: list[str]) -> None:
        with self._as_errors():
            await self._store.delete_async(names)

    @contextmanager
    def _as_errors(self, wanted: str = "") -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self._url}: {_first_line(error)}") from error
        except (PermissionDeniedError, UnauthenticatedError) as error:
            raise Outage(f"{self._url} refuses these credentials: {_first_line(error)}") from error
        except (BaseError, FileNotFoundError) as error:
            if wanted and isinstance(error, FileNotFoundError):
                raise NotFound(f"{wanted}: no such file") from None
            raise Outage(f"{self._url} does not answer: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:500]
