"""Adding the algorithms, their hyperparameters and their search spaces to rl-zoo3."""

from pathlib import Path
from typing import Any

from sb3_aisac.active.algorithms import ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.zoo.manager import adapt_manager
from sb3_aisac.zoo.search_spaces import SAMPLERS, convert

ALGORITHMS: dict[str, Any] = {"aisac": AISAC, "active_sac": ActiveSAC, "active_td3": ActiveTD3, "active_tqc": ActiveTQC}

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, and a checkout beside it.
HYPERPARAMS = (_PACKAGE if (_PACKAGE / "hyperparams").is_dir() else _PACKAGE.parent) / "hyperparams"


def register() -> None:
    """Make rl-zoo3 know ``aisac``, ``active_sac``, ``active_td3`` and ``active_tqc``. A second call does nothing."""
    from rl_zoo3 import ALGOS, exp_manager, hyperparams_opt

    if "aisac" in ALGOS:
        return
    ALGOS.update(ALGORITHMS)
    hyperparams_opt.HYPERPARAMS_SAMPLER.update(SAMPLERS)
    hyperparams_opt.HYPERPARAMS_CONVERTER.update(dict.fromkeys(ALGORITHMS, convert))
    adapt_manager(exp_manager.ExperimentManager, ALGORITHMS, HYPERPARAMS)
