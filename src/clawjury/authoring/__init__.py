"""For those who write tasks: a start, a rule, and a check of the result."""
