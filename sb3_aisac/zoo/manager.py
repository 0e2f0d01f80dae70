"""Changes to the zoo's ``ExperimentManager``, which has no hooks. They apply to this package's algorithms only."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import yaml

from sb3_aisac.zoo.entries import refuse_near_misses, refuse_numbers_as_text
from sb3_aisac.zoo.search_spaces import PINNED


def adapt_manager(manager_class: type, algorithms: Collection[str], hyperparams_folder: Path) -> None:
    # An installed zoo keeps its files inside its package, and a cloned one beside it.
    zoo_folders = [folder / "hyperparams" for folder in list(Path(inspect.getfile(manager_class)).parents)[:2]]

    def overrides(method: Callable[..., Any]) -> Callable[..., Any]:
        """``method`` replaces the zoo's of the same name, which it gets as its first argument."""
        original = getattr(manager_class, method.__name__)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return method(original, *args, **kwargs)

        setattr(manager_class, method.__name__, replacement)
        return method

    @overrides
    def __init__(original: Callable[..., None], manager: Any, *args: Any, **kwargs: Any) -> None:
        original(manager, *args, **kwargs)
        # Without -conf, the zoo looks for the file among its own.
        if manager.algo in algorithms and Path(manager.config) in (folder / f"{manager.algo}.yml" for folder in zoo_folders):
            manager.config = str(hyperparams_folder / f"{manager.algo}.yml")

    @overrides
    def read_hyperparameters(original: Callable[..., Any], manager: Any) -> Any:
        hyperparams, saved = original(manager)
        if manager.algo in algorithms:
            config, env = Path(manager.config), manager.env_name.gym_id
            users_yaml = config.suffix in (".yml", ".yaml") and config.parent != hyperparams_folder
            if users_yaml and env not in (entries := yaml.safe_load(config.read_bytes())):
                refuse_near_misses(env, entries, manager.config)
            for name, value in hyperparams.items():
                # -n replaces the entry's n_timesteps, whatever that is.
                if name != "n_timesteps" or manager.n_timesteps <= 0:
                    refuse_numbers_as_text(name, value)
            # The zoo gives an entry's env_kwargs to the training env alone.
            manager.eval_env_kwargs = manager.eval_env_kwargs or hyperparams.get("env_kwargs") or {}
        return hyperparams, saved

    @overrides
    def objective(original: Callable[..., float], manager: Any, trial: Any) -> float:
        # The trial is all that the zoo passes from the manager to a search space.
        if manager.algo in algorithms and manager.custom_hyperparams:
            trial.set_user_attr(PINNED, sorted(manager.custom_hyperparams))
        return original(manager, trial)
