"""The behavior policy: its rule, its head and the head's fit."""
