id: overdue-invoices
name: List the invoices that are overdue
dimension: synthesis
difficulty: medium
benchmark_group: intelligence
benchmark_core: true
execution_mode: live
timeout_seconds: 300
optimal_steps: 6
pass_threshold: 0.8
prompt: |
  Today is 2031-04-15. Work out from invoices.csv, payments.csv and terms.md which invoices are overdue.
  Write overdue.json: an object that maps the id of each overdue invoice to the whole euros still owed on it.
  Leave the three input files as they are.
workspace_seed_dir: datasets/overdue-invoices
custom_check: overdue_invoices.py
solution_dir: solutions/overdue-invoices
