id: add-reminder
dimension: tool_use
benchmark_group: coverage
benchmark_core: false
execution_mode: live
timeout_seconds: 900
openclaw_surfaces: [agents, browser, cron, directory, memory, message, sessions, skills]
prompt: |
  Schedule a yearly reminder named renew-domain. Then write ready.txt, with the number of skills that are ready to use.
custom_check: add_reminder.py
