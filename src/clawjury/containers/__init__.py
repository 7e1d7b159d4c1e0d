"""Runs untrusted code on Docker or Kubernetes, in a box: its container, and a sidecar of ours, the porter."""
