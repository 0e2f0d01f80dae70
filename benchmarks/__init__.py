"""Measurements behind the manual's figures."""
