"""Actor-Critic with Active Importance Sampling."""

import copy
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch as th
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, RolloutReturn, Schedule
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.actions.kinds import KINDS
from sb3_aisac.actions.masks import Masked, final_masks, stand_in
from sb3_aisac.aisac.collector import MULTI_STEP_ADVANTAGES, AdvantageRule, Collector, outcome_of
from sb3_aisac.aisac.combinations import check_combinations
from sb3_aisac.aisac.engine import Engine
from sb3_aisac.aisac.explorer import Explorer
from sb3_aisac.aisac.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, own_policy
from sb3_aisac.aisac.schedule import PacedAlgorithm, blocks
from sb3_aisac.aisac.temperature import SPEED, make_temperature
from sb3_aisac.aisac.units import SAMPLE_SIZE, Units
from sb3_aisac.aisac.update import Plan
from sb3_aisac.behavior.rule import DEFAULT_OBJECTIVE, BehaviorRule
from sb3_aisac.guards.arguments import check_values
from sb3_aisac.networks.averaging import averaging_share
from sb3_aisac.replay.buffer import MultiStepReplayBuffer
from sb3_aisac.replay.choosing import import_buffer, make_buffer
from sb3_aisac.replay.densities import Densities
from sb3_aisac.replay.logged import logged_masks, logged_rows, write_rows
from sb3_aisac.replay.sampling import Sampler
from sb3_aisac.saving.files import File


class AISAC(PacedAlgorithm):
    """
    Actor-Critic with Active Importance Sampling (Molaei et al.), for Box and discrete actions.

    The agent acts with a behavior policy that is fitted to make the target policy's gradient less
    noisy, and corrects with importance ratios. SAC's arguments keep their meaning. These differ or are new:

    :param gradient_steps: as in SAC. ``"auto"`` makes one update per transition, up to 64 a step,
        and ``policy_delay`` of them at a time.
    :param learning_starts: as in SAC. ``"auto"`` warms up once, for 2000 steps or a quarter of a short run.
    :param ent_coef: as in SAC, except that plain ``"auto"`` starts in proportion to the rewards
    :param target_entropy: as in SAC. With Box actions, ``"auto"`` falls from a quarter of SAC's to all of it,
        between updates 100,000 and 400,000.
    :param use_sde: as in SAC. Held noise has no density, so the actor then learns from replayed draws alone.
    :param behavior: ``"active"``, ``"target"`` to draw every action from the target policy, or ``"isotropic"``
        to widen that equally in all directions
    :param n_action_samples: new draws at each replayed state in the actor's loss. Algorithm 1 has 0.
    :param defensive_coef: the target's share in the behavior policy. No ratio exceeds its inverse.
        By default 0.1, or 0.75 with Discrete actions.
    :param acting_share: the share of the env's actions that the behavior policy draws. The target draws the rest.
        By default 0.25 with Box actions, and 1 with discrete actions or ``n_action_samples=0``.
    :param behavior_objective: ``"parameter"`` or ``"output"``, the space of the paper's dot product, or ``"norm"``
    :param advantage: what scores an action: ``"q"``, ``"baseline"`` or ``"tangent"``. For collected actions alone,
        also ``"td"``, ``"n_step"``, ``"mc"`` or ``"gae"``. By default ``"tangent"``, or ``"baseline"`` with
        Discrete actions or ``n_action_samples=0``.
    :param gae_lambda: the lambda of ``advantage="gae"``
    :param state_ratio_decay: from 0, which ignores line 12's state ratio, to 1, the exact product of ratios
    :param critic_data: ``"replay"``, or ``"latest"`` to train only on the latest iteration's data
    :param policy_delay: critic updates per update of the actor and the behavior head
    :param actor_tau: ``predict`` uses a moving average of the actor's weights, which moves this share of the way at each
        of its updates. The latest weights act and train.
    :param actor_learning_rate: a rate or schedule in place of ``learning_rate`` for the actor
    :param critic_learning_rate: the same for the critics
    :param behavior_learning_rate: the same for the behavior head
    :param compile: replay the draws and the updates as compiled C++ on a CPU, or as CUDA graphs on a GPU.
        ``"auto"`` does so on a CPU with a compiler, if the run is long enough to repay it.
    """

    algorithm_name = "AISAC"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }

    # What a model from an earlier release adds to policy_kwargs, to be built as it was.
    _saved_policy_kwargs: ClassVar[dict[str, Any]] = {}
    _is_left_alone = False
    # The buffer's position after the last collected row.
    _next_row: int | None = None
    # The length of the latest iteration, in buffer rows.
    _latest_rows: int | None = None

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 7e-4,
        buffer_size: int = 1_000_000,
        learning_starts: int | str = "auto",
        batch_size: int = 128,
        tau: float = 0.1,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int | str = "auto",
        action_noise: ActionNoise | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = 1,
        ent_coef: str | float = "auto",
        target_update_interval: int = 1,
        target_entropy: str | float = "auto",
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        use_sde_at_warmup: bool = False,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        behavior: str = "active",
        n_action_samples: int = 4,
        defensive_coef: float | None = None,
        acting_share: float | None = None,
        behavior_objective: str = DEFAULT_OBJECTIVE,
        advantage: str | None = None,
        gae_lambda: float = 0.95,
        state_ratio_decay: float = 0.0,
        critic_data: str = "replay",
        policy_delay: int = 4,
        actor_tau: float = 0.005,
        actor_learning_rate: float | Schedule | None = None,
        critic_learning_rate: float | Schedule | None = None,
        behavior_learning_rate: float | Schedule | None = None,
        compile: bool | str = "auto",
    ) -> None:
        # SB3's constructor uses this before _setup_model can check it.
        check_values({"verbose": verbose})
        super().__init__(
            own_policy(policy),
            env,
            learning_rate,
            buffer_size,
            learning_starts,  # type: ignore[arg-type]
            batch_size,
            tau,
            gamma,
            train_freq,
            gradient_steps,  # type: ignore[arg-type]
            action_noise,
            replay_buffer_class,
            replay_buffer_kwargs,
            optimize_memory_usage,
            n_steps,  # type: ignore[arg-type]
            policy_kwargs,
            stats_window_size,
            tensorboard_log,
            verbose,
            device,
            support_multi_env=True,
            seed=seed,
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            use_sde_at_warmup=use_sde_at_warmup,
            sde_support=False,
            supported_action_spaces=tuple(KINDS),
        )
        self.ent_coef = ent_coef
        self.target_update_interval = target_update_interval
        self.target_entropy = target_entropy
        self.behavior = behavior
        self.n_action_samples = n_action_samples
        self.defensive_coef = defensive_coef
        self.acting_share = acting_share
        self.behavior_objective = behavior_objective
        self.advantage = advantage
        self.gae_lambda = gae_lambda
        self.state_ratio_decay = state_ratio_decay
        self.critic_data = critic_data
        self.policy_delay = policy_delay
        self.actor_tau = actor_tau
        self.actor_learning_rate = actor_learning_rate
        self.critic_learning_rate = critic_learning_rate
        self.behavior_learning_rate = behavior_learning_rate
        self.compile = compile
        if _init_setup_model:
            self._setup_model()

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_combinations(self)

    def _build(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self._convert_train_freq()
        self.n_steps = self.n_steps or 1
        self._resolve_schedule()
        if self.replay_buffer is None:
            self.replay_buffer = make_buffer(self)
        self._densities = Densities(self.replay_buffer)
        self._sampler: Sampler | None = None

        policy_kwargs = self.policy_kwargs | self._saved_policy_kwargs | ({"use_sde": True} if self.use_sde else {})
        policy = self.policy_class(self.observation_space, self.action_space, self.lr_schedule, **policy_kwargs)
        self.policy = policy.to(self.device)  # type: ignore[assignment]
        self.actor, self.critic, self.critic_target = self.policy.actor, self.policy.critic, self.policy.critic_target
        if self.defensive_coef is None:
            self.defensive_coef = self.policy.actions.default_defensive_coef
        self.policy.behavior_rule = self._behavior_rule(self.defensive_coef)
        self._plan_entropy()
        self._temperature = make_temperature(self.policy.ent_coef, self.ent_coef, self.lr_schedule(1))
        self.log_ent_coef, self.ent_coef_optimizer = self._temperature.log_value, self._temperature.optimizer
        self._actor_lead = th.zeros(sum(map(th.numel, self.actor.trained_parameters())), device=self.device)
        # A checkpoint brings these, so that it goes on as the original does.
        if getattr(vars(self).get("_explorer"), "n_envs", None) != self.n_envs:
            self._collector, self._explorer = Collector(self.n_envs), Explorer(self.n_envs)
        self._units: Units = vars(self).get("_units") or Units()
        totals = vars(self).setdefault("_call_totals", {"draws": 0, "updates": 0})
        self._engine = Engine(self.device, vars(self).setdefault("_call_history", {}), totals)

    def _behavior_rule(self, defensive_coef: float) -> BehaviorRule:
        kind, replays = self.policy.actions, self.n_action_samples > 0
        advantage = self.advantage or ("tangent" if replays and kind.has_slope else "baseline")
        # Without replayed draws, only the env's actions can quieten the gradient.
        default_share = kind.default_acting_share if replays else 1.0
        share = default_share if self.acting_share is None else self.acting_share
        return BehaviorRule.of(self.behavior, defensive_coef, self.behavior_objective, advantage, share)

    @property
    def ent_coef_tensor(self) -> th.Tensor:
        """The entropy coefficient in use. As in SAC, assigning to it changes a fixed one."""
        return self.policy.ent_coef

    @ent_coef_tensor.setter
    def ent_coef_tensor(self, value: th.Tensor | float) -> None:
        self.policy.ent_coef.fill_(float(value))

    def _follow_changes(self) -> None:
        """Notice what the user has replaced since the last step: the buffer, the env, or a part of the networks."""
        if self.replay_buffer is not self._densities.buffer:
            # Another algorithm's buffer is copied, so that it stays as its owner left it. The user's own class may
            # hold things that must stay live, such as a reward network.
            is_sb3s = type(self.replay_buffer).__module__.startswith("stable_baselines3.")
            self.replay_buffer = import_buffer(copy.deepcopy(self.replay_buffer) if is_sb3s else self.replay_buffer, self)
            self._next_row = None
            self._densities = Densities(self.replay_buffer)
        sampler = self._sampler
        if sampler is None or sampler.buffer is not self.replay_buffer or sampler.env is not self._vec_normalize_env:
            self._sampler = Sampler(self.replay_buffer, self._vec_normalize_env, sum(self.policy.actions.sizes))
        self._engine.follow(self.policy, self._temperature, self._actor_lead, self.compile)

    def _setup_learn(self, total_timesteps: int, callback: Any = None, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._sampler = None
        self._follow_changes()
        self._densities.catch_up()
        setup = super()._setup_learn(total_timesteps, callback, *args, **kwargs)
        self._explorer.start()
        if self.policy.actions.sizes and is_masking_supported(self.env):  # type: ignore[arg-type]
            self._require_own_buffer()
            self._explorer.read_masks(self.env, self.policy.actions.sizes, self.num_timesteps)  # type: ignore[arg-type]
        self._plan_warm_up(setup[0] - self.num_timesteps)
        self._engine.expect((setup[0] - max(self.num_timesteps, self.learning_starts, self._refill_until)) / self.n_envs)
        # With no callback, nothing can change the model between two steps.
        self._is_left_alone = callback is None and type(self) is AISAC
        return setup

    def _require_own_buffer(self) -> None:
        if not isinstance(self.replay_buffer, MultiStepReplayBuffer):
            raise ValueError("Action masks cannot be used with a replay_buffer_class, whose samples would lack them.")

    def _end_trajectories(self) -> None:
        super()._end_trajectories()
        self._collector.end_episodes()
        if isinstance(self.replay_buffer, MultiStepReplayBuffer):
            self.replay_buffer.trajectory_is_open = self.replay_buffer.next_is_vouched_for = False

    def _explore(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> tuple[np.ndarray, np.ndarray]:
        """Line 8."""
        uniform = self.num_timesteps < learning_starts and not (self.use_sde and self.use_sde_at_warmup)
        stored = self._explorer.act(
            self._engine, self._stream, self._last_obs, uniform, action_noise, self.n_action_samples > 0
        )
        return self.policy.actions.to_env(stored), stored

    def _store_transition(self, replay_buffer: Any, action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any) -> None:
        """Line 9."""
        explorer, densities, normalizer, kind = self._explorer, self._densities, self._vec_normalize_env, self.policy.actions
        observations: Any = self._last_obs if normalizer is None else self._last_original_obs
        row, masks, draws, explorer.draws = replay_buffer.pos, explorer.masks, explorer.draws, None
        if masks is not None:
            next_masks = final_masks(explorer.read_masks(self.env, kind.sizes, self.num_timesteps), dones, infos, kind.sizes)  # type: ignore[arg-type]
        if isinstance(replay_buffer, MultiStepReplayBuffer):
            replay_buffer.next_is_vouched_for = replay_buffer.trajectory_is_open and row == self._next_row
        densities.catch_up()
        super()._store_transition(replay_buffer, action, new_obs, reward, dones, infos)
        self._n_stored, self._next_row = self._n_stored + self.n_envs, replay_buffer.pos
        if masks is not None:
            replay_buffer.set_masks(row, masks, next_masks)
        if draws is not None and replay_buffer is densities.buffer:
            densities.write(*draws[:3])
        densities.catch_up()
        if not isinstance(replay_buffer, HerReplayBuffer):
            explorer.holds.observe(kind, action, reward if normalizer is None else normalizer.old_reward, dones, infos)

        if draws is None or not explorer.is_for_actor:
            return self._collector.end_episodes()
        outcome = outcome_of(new_obs, reward, dones, infos, normalizer) if self.advantage in MULTI_STEP_ADVANTAGES else ()
        if masks is not None:
            observations = Masked(observations, masks)
            outcome = outcome and (stand_in(Masked(outcome[0], next_masks), observations), *outcome[1:])
        limit = min(max(self.train_freq[0] * self.policy_delay, 10_000 // self.n_envs), replay_buffer.buffer_size)  # type: ignore[index]
        self._collector.record(observations, draws, dones, self.state_ratio_decay, outcome, limit)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(*args, **kwargs)
        self._latest_rows = rollout.episode_timesteps // self.n_envs
        self._is_between_steps = self._is_left_alone and self.num_timesteps < self._total_timesteps
        return self._paced(rollout)

    def train(self, gradient_steps: int, batch_size: int = 128) -> None:
        """Lines 7 and 10 to 12, with ``gradient_steps`` steps of the critic."""
        if not vars(self).pop("_is_between_steps", False):
            self._follow_changes()
        if self.num_timesteps < self._refill_until:
            return
        assert self._sampler is not None
        if "_logger" not in vars(self):
            self._logger = configure_logger(self.verbose)
        policy, sampler, stream, end = self.policy, self._sampler, self._stream, self._n_updates + gradient_steps
        noise, rates = partial(stream.normal, self.device), self._update_learning_rates()
        self._plan_entropy()
        calls = list(blocks(self._n_updates, end, self.policy_delay))
        rule = AdvantageRule(self.advantage, self.gamma, self.n_steps, self.gae_lambda)
        with self._engine.learner.average.ahead() if self.advantage in MULTI_STEP_ADVANTAGES else nullcontext():
            parts = iter(self._collector.take(sum(call[1] for call in calls), policy, rule, noise, sampler.env, self.device))
        for n_steps, steps_policies in calls:
            if (start := self._n_updates) >= self._units.due_at:
                sample = sampler.batch(1, SAMPLE_SIZE, self.gamma, stream, latest=self.replay_buffer.size())
                self._units.measure(policy, self._temperature, sample, start, noise)
            batch = sampler.batch(
                n_steps, batch_size, self.gamma, stream, self._latest_rows if self.critic_data == "latest" else None
            )
            n_moves = (start + n_steps) // self.target_update_interval - start // self.target_update_interval
            # While the rewards are silent, there is nothing to trade the entropy for.
            temperature_rate = 0.0 if self._units.critic_is_blank else rates[3]
            # A rate of 0 freezes the actor, so its average must not drift.
            share = averaging_share(self.actor_tau, start / self.policy_delay) if rates[1] else 0.0
            numbers = [*rates[:3], temperature_rate, share, 1 - (1 - self.tau) ** n_moves, float(self.target_entropy)]
            plan, collected = Plan(n_steps, steps_policies, self.n_action_samples), next(parts) if steps_policies else None
            self._log.keep(*self._engine.update(plan, batch, collected, numbers, stream, end - start))
            self._n_updates += n_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._log.flush_if_due(self.logger, self._n_updates)

    def _update_learning_rates(self) -> list[float]:
        """Line 4: the critic's, the actor's, the behavior head's and the temperature's."""
        rate = self._set_learning_rate(None, None)
        self.logger.record("train/learning_rate", rate)
        optimizers = *map(self.policy.optimizers().get, ("critic", "actor", "head")), self.ent_coef_optimizer
        schedules = self.critic_learning_rate, self.actor_learning_rate, self.behavior_learning_rate, SPEED * rate
        return list(map(self._set_learning_rate, optimizers, schedules))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """The target policy's action. ``action_masks`` is True for each legal action, as in sb3-contrib."""
        masks = {} if action_masks is None else {"action_masks": action_masks}
        return self.policy.predict(observation, state, episode_start, deterministic, **masks)

    def add_transitions(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminations: Any,
        truncations: Any,
        *,
        action_masks: Any = None,
        next_action_masks: Any = None,
    ) -> None:
        """
        Add logged transitions to the replay buffer, in the env's own units, with one per row and each episode's in order.

        If any is refused, none is added. The masks are for an env that has ``action_masks()``.
        """
        rows = logged_rows(self, observations, actions, rewards, next_observations, terminations, truncations)
        sizes = self.policy.actions.sizes
        if (
            action_masks is not None
            or next_action_masks is not None
            or (sizes and self.env and is_masking_supported(self.env))
        ):
            self._require_own_buffer()
            rows |= logged_masks(rows, action_masks, next_action_masks, sizes)
        self._follow_changes()
        self._densities.catch_up()
        if isinstance(self.replay_buffer, HerReplayBuffer):
            self.replay_buffer.truncate_last_trajectory()
        write_rows(self.replay_buffer, rows)
        self._densities.catch_up()
        self._has_logged_data, self._next_row, self._refill_until = True, None, 0

    def set_parameters(self, *args: Any, **kwargs: Any) -> None:
        super().set_parameters(*args, **kwargs)
        self._temperature.follow_weights()

    def save_replay_buffer(self, path: File) -> None:
        self._densities.catch_up()
        super().save_replay_buffer(path)

    def load_replay_buffer(self, path: File, truncate_last_traj: bool = True) -> None:
        super().load_replay_buffer(path, truncate_last_traj)
        self._densities, self._next_row = Densities(self.replay_buffer), None

    def _probe(self, observations: Any) -> list[th.Tensor]:
        return [
            self.policy.states(observations).outputs,
            *self.critic(observations, self.actor(observations, deterministic=True)),
        ]

    def _excluded_save_params(self) -> list[str]:
        rebuilt = ["actor", "critic", "critic_target", "_temperature", "_engine", "_densities", "_sampler"]
        passing = ["_latest_rows", "_refill_until", "_next_row", "_is_left_alone", "_is_between_steps"]
        return [*super()._excluded_save_params(), *rebuilt, *passing]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts = ["policy", "actor.optimizer", "critic.optimizer"]
        if self.policy.behavior_head is not None:
            state_dicts.append("policy.behavior_head.optimizer")
        if self.ent_coef_optimizer is None:
            return state_dicts, ["_actor_lead"]
        return [*state_dicts, "ent_coef_optimizer"], ["_actor_lead", "log_ent_coef"]
