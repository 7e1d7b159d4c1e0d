"""Run AI agents on benchmarks, block the irreversible request, and sign the evidence."""

__version__ = "0.1.0"
