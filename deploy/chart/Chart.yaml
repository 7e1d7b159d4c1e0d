apiVersion: v2
name: clawjury
description: Run AI agents on benchmarks, block the irreversible request, and sign the evidence.
version: 0.1.0
appVersion: 0.1.0
# Native sidecars.
kubeVersion: ">=1.29.0-0"
