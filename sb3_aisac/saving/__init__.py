"""Atomic files, their formats and their migrations."""
