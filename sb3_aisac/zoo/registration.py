"""Adding the algorithms, their hyperparameters and their search spaces to rl-zoo3."""

import functools
from pathlib import Path
from typing import Any

from sb3_aisac.active.algorithms import ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.aisac.aisac import AISAC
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

    initialize = exp_manager.ExperimentManager.__init__
    # An installed zoo keeps its files inside its package, and a cloned one beside it.
    zoo_folders = list(Path(exp_manager.__file__).parents)[:2]

    @functools.wraps(initialize)
    def initialize_with_our_config(manager: Any, *args: Any, **kwargs: Any) -> None:
        initialize(manager, *args, **kwargs)
        # Without -conf, the zoo looks for the file among its own.
        name = f"{manager.algo}.yml"
        if manager.algo in ALGORITHMS and Path(manager.config) in (folder / "hyperparams" / name for folder in zoo_folders):
            manager.config = str(HYPERPARAMS / name)

    exp_manager.ExperimentManager.__init__ = initialize_with_our_config  # type: ignore[method-assign,assignment]
