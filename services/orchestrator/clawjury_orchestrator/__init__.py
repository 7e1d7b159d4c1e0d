"""Stores jobs, runs their trials and has them judged."""
