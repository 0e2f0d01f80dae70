"""How far the critic is from the returns that its target policy really gets."""

import math
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.diagnostics.inspection import inspecting
from sb3_aisac.networks.nests import map_nest

# A return counts only if the discount on what a time limit cut off is below this.
MISSING_TAIL = 0.01


def critic_error(model: AISAC, env: VecEnv, n_steps: int = 1000, seed: int = 0) -> float:
    """
    The root mean square of Q less the Monte Carlo return, as a share of the return's own.

    The stochastic target policy acts in ``env``, and returns include its entropy bonus, as Q does. The noise of
    single returns is part of the figure. It is NaN where no episode lasts long enough for the discount, or terminates,
    and in an env with action masks.
    """
    if is_masking_supported(env):
        return math.nan
    actions, visited, drawn, rows = model.policy.actions, [], [], []
    with inspecting(model, seed):
        env.seed(seed)
        observations: Any = env.reset()
        for _ in range(n_steps):
            visited.append(map_nest(th.clone, obs_as_tensor(observations, model.device)))
            states = model.policy.states(visited[-1])
            drawn.append(states.target().sample())
            observations, rewards, dones, infos = env.step(actions.to_env(actions.to_stored(drawn[-1].cpu().numpy())))
            rows.append([rewards, dones, [info.get("TimeLimit.truncated", False) for info in infos]])
        states = model.policy.states(map_nest(lambda *parts: th.cat(parts), *visited))
        raw_actions = th.cat(drawn).unsqueeze(0)
        log_probs = states.action_log_prob(raw_actions, states.log_prob(raw_actions))
        scored = th.cat([states.q_values(raw_actions), -states.ent_coef * log_probs])
    q_values, bonuses = scored.view(2, n_steps, -1).double().cpu().numpy()
    rewards, dones, cut = np.array(rows, dtype=float).swapaxes(0, 1)

    returns, tails = np.zeros_like(rewards), np.zeros_like(rewards)
    following, tail = np.zeros(env.num_envs), np.ones(env.num_envs)
    for step in reversed(range(n_steps)):
        returns[step] = rewards[step] + model.gamma * (1 - dones[step]) * following
        tail = tails[step] = model.gamma * np.where(dones[step], cut[step], tail)
        following = returns[step] + bonuses[step]
    # Late steps would count only where their episode terminated, which would select the bad ones.
    early = model.gamma ** np.arange(n_steps, 0, -1) < MISSING_TAIL
    usable = (tails < MISSING_TAIL) & early[:, None]
    if not returns[usable].any():
        return math.nan
    return float(np.linalg.norm((q_values - returns)[usable]) / np.linalg.norm(returns[usable]))
