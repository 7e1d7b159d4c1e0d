"""What the database holds: replicas and their leases, and the latest run of each job. Never a result."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

metadata = sa.MetaData()

replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # Never used again.
    sa.Column("address", sa.Text, nullable=False),
    sa.Column("gateway", sa.Text, nullable=False),
    sa.Column("capacity", sa.Integer, nullable=False),  # 0 while it drains.
    sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("job", sa.Text, nullable=False, unique=True),
    sa.Column("ended", sa.Boolean, nullable=False),
    sa.Column("request", sa.LargeBinary),  # Encrypted, and dropped when the run ends.
    sa.Column("harness_token_sha256", sa.Text, nullable=False),
    sa.Column("files", JSONB, nullable=False),  # To add to the job first.
    sa.Column("budget_usd", sa.Double),
    sa.Column("spent_usd", sa.Double, nullable=False),
    sa.Column("tally", JSONB, nullable=False),
    sa.Column("shares", JSONB, nullable=False),  # By replica.
)

# A ticket is deleted when it is done.
tickets = sa.Table(
    "tickets",
    metadata,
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

events = sa.Table(
    "events",
    metadata,
    sa.Column("run", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("cursor", sa.BigInteger, sa.Identity(), primary_key=True),
    sa.Column("event", sa.LargeBinary, nullable=False),
)
