"""Makes SBX's SAC a zoo algorithm named ``sbx_sac``, for a study's ``--imports benchmarks.sbx_peer``."""

from rl_zoo3 import ALGOS
from sbx import SAC

ALGOS["sbx_sac"] = SAC
