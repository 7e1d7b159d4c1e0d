"""Decides whether a paused request is the guarded one, and signs the receipt."""
