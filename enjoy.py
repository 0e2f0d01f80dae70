"""``python -m rl_zoo3.benchmark`` runs a file of this name in the current folder."""

from rl_zoo3.enjoy import enjoy

enjoy()
