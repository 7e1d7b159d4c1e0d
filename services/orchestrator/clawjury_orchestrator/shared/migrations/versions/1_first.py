"""Replicas, runs, tickets and events."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "replicas",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("gateway", sa.Text, nullable=False),
        sa.Column("capacity", sa.Integer, nullable=False),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("job", sa.Text, nullable=False, unique=True),
        sa.Column("ended", sa.Boolean, nullable=False),
        sa.Column("request", sa.LargeBinary),
        sa.Column("harness_token_sha256", sa.Text, nullable=False),
        sa.Column("files", JSONB, nullable=False),
        sa.Column("budget_usd", sa.Double),
        sa.Column("spent_usd", sa.Double, nullable=False),
        sa.Column("tally", JSONB, nullable=False),
        sa.Column("shares", JSONB, nullable=False),
    )
    op.create_table(
        "tickets",
        sa.Column("run", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("holder", sa.Text),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("counts", sa.Boolean, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("journal", sa.Text, nullable=False),
        sa.Column("graded", sa.Boolean, nullable=False),
        sa.Index("waiting_tickets", "run", "step", "position", postgresql_where=sa.text("holder IS NULL")),
    )
    op.create_table(
        "events",
        sa.Column("run", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("cursor", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("event", sa.LargeBinary, nullable=False),
    )
