"""This replica's lease, and who the other replicas are."""

import secrets
import time
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from clawjury_orchestrator.shared.database import Database, notice
from clawjury_orchestrator.shared.ledger import STATE
from clawjury_orchestrator.shared.tables import replicas

# All replicas have one certificate, which covers this name and none of their addresses.
PEER_NAME = "clawjury-orchestrator"


class Members:
    def __init__(self, database: Database, address: str, gateway: str, lease_seconds: float) -> None:
        self.id = ""
        self.address, self.gateway, self.lease_seconds = address, gateway, lease_seconds
        self.living: dict[str, Any] = {}  # Rows, by id.
        self._database = database
        self._expiry = sa.func.now() + timedelta(seconds=lease_seconds)
        self._steady_since = self._renewed = 0.0

    def new_token(self) -> str:
        """It names the replica, so that any other can pass a call on."""
        return f"{self.id}.{secrets.token_urlsafe(24)}"

    async def holder_of(self, token: str) -> Any | None:
        """The other replica that made the token, if it lives."""
        holder = token.partition(".")[0]
        if holder != self.id and holder not in self.living:
            self.living = {row.id: row for row in await self._database.rows(replicas.select())}
        return None if holder == self.id else self.living.get(holder)

    async def join(self, connection: AsyncConnection, capacity: int) -> None:
        own = {"id": secrets.token_hex(8), "address": self.address, "gateway": self.gateway}
        await connection.execute(replicas.insert().values(**own, capacity=capacity, expires=self._expiry))
        await connection.execute(sa.select(notice("", STATE)))
        self.id = own["id"]

    async def renew(self, connection: AsyncConnection, capacity: int) -> bool:
        """False if the lease was taken away. It takes away those that have run out."""
        renewal = (
            replicas.update().where(replicas.c.id == self.id).values(expires=self._expiry, capacity=capacity)
        )
        now = await connection.scalar(renewal.returning(sa.func.now()))
        # After an outage every lease has run out, and each replica needs its time to renew.
        if time.monotonic() - self._renewed > self.lease_seconds / 2:
            self._steady_since = time.monotonic()
        self._renewed = time.monotonic()
        if now and self._renewed - self._steady_since > self.lease_seconds:
            await connection.execute(
                replicas.delete().where(replicas.c.expires < now).returning(notice("", STATE))
            )
        self.living = {row.id: row for row in await connection.execute(replicas.select())}
        return now is not None

    async def leave(self) -> None:
        await self._database.rows(
            replicas.delete().where(replicas.c.id == self.id).returning(notice("", STATE))
        )
