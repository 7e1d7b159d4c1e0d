"""Stubs generated from `protos/clawjury/v1` by `make protos`."""
