"""The sidecar of one Chromium: it guards and records the browser, and lends it to the agent."""
