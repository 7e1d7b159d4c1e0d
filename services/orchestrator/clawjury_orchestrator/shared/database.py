"""Connections to PostgreSQL. Whatever goes wrong with one is an Outage."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import alembic.command
import alembic.config
import alembic.util
import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from clawjury.errors import InputError, MachineError, Outage

T = TypeVar("T")
CHANNEL = "clawjury"
CONNECTIONS = 8
_ANSWER_SECONDS = 20
_MAX_PAUSE_SECONDS = 2.0
_log = logging.getLogger(__name__)


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Repeats it for as long as an outage lasts, since the work in hand is paid for."""
    pause = 0.05
    while True:
        try:
            return await action()
        except Outage as error:
            if pause < _MAX_PAUSE_SECONDS <= 2 * pause:
                _log.warning("%s; trying again", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)


def notice(run: str, topics: str) -> sa.Function[Any]:
    return sa.func.pg_notify(CHANNEL, f"{run} {topics}")


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise
    except (
        sa.exc.DBAPIError,
        sa.exc.TimeoutError,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        OSError,
    ) as error:
        cause = getattr(error, "orig", error)
        raise Outage(f"the database does not answer: {cause or type(cause).__name__}") from error


class Database:
    def __init__(self, url: str, lease_seconds: float) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise InputError("the database's URL must be postgresql://USER:PASSWORD@HOST[:PORT]/NAME")
        # A replica that freezes in a transaction must not keep its locks.
        settings = {"idle_in_transaction_session_timeout": str(int(lease_seconds * 500))}
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            # asyncpg reads the URL itself, so that libpq's options, such as sslmode, apply.
            async_creator=lambda: asyncpg.connect(
                url, timeout=_ANSWER_SECONDS, command_timeout=_ANSWER_SECONDS, server_settings=settings
            ),
            pool_size=CONNECTIONS,
            max_overflow=0,
            hide_parameters=True,
        )

    async def close(self) -> None:
        await self._engine.dispose()

    @asynccontextmanager
    async def transaction(self, *, lengthy: bool = False) -> AsyncIterator[AsyncConnection]:
        with _as_outage():
            async with self._engine.begin() as connection:
                if lengthy:
                    await connection.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                yield connection

    async def rows(self, statement: sa.Executable) -> list[Any]:
        async with self.transaction() as connection:
            return list(await connection.execute(statement))

    @asynccontextmanager
    async def listening(self, on_notice: Callable[[str, str], None]) -> AsyncIterator[AsyncConnection]:
        """A connection without transactions. Whoever uses it now and then learns if notices have stopped."""
        with _as_outage():
            async with self._engine.connect() as connection:
                try:
                    await connection.execution_options(isolation_level="AUTOCOMMIT")
                    driver: Any = (await connection.get_raw_connection()).driver_connection
                    await driver.add_listener(CHANNEL, lambda *call: on_notice(*call[-1].partition(" ")[::2]))
                    yield connection
                finally:
                    await connection.invalidate()

    async def migrate(self) -> None:
        def upgrade(connection: sa.Connection) -> None:
            config = alembic.config.Config(attributes={"connection": connection})
            folder = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", folder.replace("%", "%%"))
            alembic.command.upgrade(config, "head")

        try:
            async with self.transaction(lengthy=True) as connection:
                await connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0, 0)))
                await connection.run_sync(upgrade)
        except alembic.util.CommandError as error:
            raise MachineError(f"the database is that of a newer clawjury: {error}") from error
        except ValueError:
            raise InputError("the database's URL is malformed") from None
