"""Actor-Critic with Active Importance Sampling."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, PyTorchObs, Schedule
from stable_baselines3.common.utils import get_parameters_by_name

from sb3_aisac.aisac import units
from sb3_aisac.aisac.collecting import CollectingAlgorithm
from sb3_aisac.aisac.combinations import check_combinations
from sb3_aisac.aisac.entropy import initial_ent_coef, resolve_target_entropy
from sb3_aisac.aisac.gradients import critic_gradients, policy_gradients
from sb3_aisac.aisac.networks import BaseActor
from sb3_aisac.aisac.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, own_policy
from sb3_aisac.aisac.rollout import AdvantageRule, Collected
from sb3_aisac.common.arguments import check_values, is_learned, refuse_gsde
from sb3_aisac.common.behavior import DEFAULT_OBJECTIVE, BehaviorRule, default_defensive_coef
from sb3_aisac.common.optimizers import apply_gradients, make_optimizer, step


class AISAC(CollectingAlgorithm):
    """
    Actor-Critic with Active Importance Sampling (Molaei et al.), for Box and Discrete actions.

    The agent acts with a behavior policy that is fitted to make the target policy's gradient less
    noisy, and corrects with importance ratios. SAC's arguments keep their meaning. These differ or are new:

    :param n_steps: rewards in each of the critic's targets. By default 3, or 1 with Discrete actions or a custom buffer.
    :param ent_coef: as in SAC, except that plain ``"auto"`` starts in proportion to the rewards
    :param use_sde: must be False, because gSDE's actions have no density given the state alone
    :param behavior: ``"active"``, ``"target"`` to draw every action from the target policy, or ``"isotropic"``
        to widen that equally in all directions
    :param n_action_samples: new draws at each replayed state in the actor's loss. Algorithm 1 has 0.
    :param defensive_coef: the target's share in the behavior policy. No ratio exceeds its inverse.
        By default 0.1, or 0.75 with Discrete actions.
    :param behavior_objective: ``"parameter"`` or ``"output"``, the space of the paper's dot product, or ``"norm"``
    :param advantage: what scores a collected action: ``"q"``, ``"baseline"``, ``"td"``, ``"n_step"``, ``"mc"`` or ``"gae"``
    :param gae_lambda: the lambda of ``advantage="gae"``
    :param state_ratio_decay: from 0, which ignores line 12's state ratio, to 1, the exact product of ratios
    :param critic_data: ``"replay"``, or ``"latest"`` to train only on the latest iteration's data
    :param policy_delay: critic updates per update of the actor and the behavior head
    :param mean_penalty: how hard the actor's mean is pulled towards the middle of a Box at first. It fades with training.
    :param actor_learning_rate: a rate or schedule in place of ``learning_rate`` for the actor
    :param critic_learning_rate: the same for the critics
    :param behavior_learning_rate: the same for the behavior head
    :param compile: replay the draws and the updates as compiled C++ on a CPU, or as CUDA graphs on a GPU
    """

    algorithm_name = "AISAC"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }

    actor: BaseActor
    _units_measured_at = 0

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1.5e-3,
        buffer_size: int = 1_000_000,
        learning_starts: int = 2000,
        batch_size: int = 128,
        tau: float = 0.02,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = 1,
        action_noise: ActionNoise | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = None,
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
        behavior_objective: str = DEFAULT_OBJECTIVE,
        advantage: str = "baseline",
        gae_lambda: float = 0.95,
        state_ratio_decay: float = 0.0,
        critic_data: str = "replay",
        policy_delay: int = 3,
        mean_penalty: float = 0.0,
        actor_learning_rate: float | Schedule | None = None,
        critic_learning_rate: float | Schedule | None = None,
        behavior_learning_rate: float | Schedule | None = None,
        compile: bool = False,
    ) -> None:
        # SB3's constructor uses these before _setup_model can check them.
        refuse_gsde(use_sde)
        check_values({"verbose": verbose})
        super().__init__(
            own_policy(policy),
            env,
            learning_rate,
            buffer_size,
            learning_starts,
            batch_size,
            tau,
            gamma,
            train_freq,
            gradient_steps,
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
            sde_sample_freq=sde_sample_freq,
            use_sde_at_warmup=use_sde_at_warmup,
            sde_support=False,
            supported_action_spaces=(spaces.Box, spaces.Discrete),
        )
        self.ent_coef = ent_coef
        self.target_update_interval = target_update_interval
        self.target_entropy = target_entropy
        self.behavior = behavior
        self.n_action_samples = n_action_samples
        self.defensive_coef = defensive_coef
        self.behavior_objective = behavior_objective
        self.advantage = advantage
        self.gae_lambda = gae_lambda
        self.state_ratio_decay = state_ratio_decay
        self.critic_data = critic_data
        self.policy_delay = policy_delay
        self.mean_penalty = mean_penalty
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
        super()._build()
        policy = self.policy
        self.actor, self.critic, self.critic_target = policy.actor, policy.critic, policy.critic_target
        if self.defensive_coef is None:
            self.defensive_coef = default_defensive_coef(self.action_space)
        policy.behavior_rule = BehaviorRule(
            self.behavior != "target",
            self.defensive_coef,
            self.behavior_objective,
            raw_q=self.advantage == "q",
            isotropic=self.behavior == "isotropic",
        )
        self.batch_norm_stats = get_parameters_by_name(self.critic, ["running_"])
        self.batch_norm_stats_target = get_parameters_by_name(self.critic_target, ["running_"])
        self._critic_weights: list[th.Tensor] = list(self.critic.parameters())
        self._target_weights: list[th.Tensor] = list(self.critic_target.parameters())

        self.target_entropy = resolve_target_entropy(self.target_entropy, self.action_space)
        self.log_ent_coef: th.Tensor | None = None
        self.ent_coef_optimizer: th.optim.Optimizer | None = None
        self.ent_coef_tensor = initial_ent_coef(self.ent_coef)
        if is_learned(self.ent_coef):
            self.log_ent_coef = policy.ent_coef.log().reshape(1).requires_grad_()
            self.ent_coef_optimizer = make_optimizer([self.log_ent_coef], self.lr_schedule(1))

    @property
    def ent_coef_tensor(self) -> th.Tensor:
        """The entropy coefficient in use. As in SAC, assigning to it changes a fixed one."""
        return self.policy.ent_coef

    @ent_coef_tensor.setter
    def ent_coef_tensor(self, value: th.Tensor | float) -> None:
        self.policy.ent_coef.fill_(float(value))

    def train(self, gradient_steps: int, batch_size: int = 128) -> None:
        """Lines 10 to 12, ``gradient_steps`` times."""
        self._follow_replay_buffer()
        if self.num_timesteps < self._refill_until:
            return
        self._measure_units()
        self._update_learning_rates()
        latest = {"latest": self._latest_rows} if self.critic_data == "latest" else {}
        n_policy_updates = (self._n_updates % self.policy_delay + gradient_steps) // self.policy_delay
        collected = self._collected_parts(n_policy_updates)
        self.policy.set_training_mode(True)
        for _ in range(gradient_steps):
            self._n_updates += 1
            batch = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env, **latest)
            self._update_critic(batch)
            if self._n_updates % self.policy_delay == 0:
                self._update_policies(batch.observations, next(collected))
            if self._n_updates % self.target_update_interval == 0:
                self._update_target_critic()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._log.flush_if_due(self.logger, self._n_updates)

    def _update_critic(self, batch: Any) -> None:
        gradients, loss = self._call(critic_gradients, batch, self.gamma)
        apply_gradients(gradients, self.critic.optimizer)
        self._log.keep(critic_loss=loss, ent_coef=self.policy.ent_coef)

    def _update_policies(self, observations: PyTorchObs, collected: Collected | None) -> None:
        """One step each for the target policy, the behavior head and the entropy coefficient."""
        found = self._call(policy_gradients, observations, collected, self.n_action_samples, self.mean_penalty)
        self._log.keep(**found.scalars)
        self._log.samples = found.replayed
        if found.head is not None and self.policy.behavior_head is not None:
            apply_gradients(found.head, self.policy.behavior_head.optimizer)
        if found.actor is not None:
            apply_gradients(found.actor, self.actor.optimizer)
            self._update_ent_coef(found.scalars["entropy"])

    def _update_ent_coef(self, entropy: th.Tensor) -> None:
        if self.log_ent_coef is not None and self.ent_coef_optimizer is not None:
            self.log_ent_coef.grad = (entropy - float(self.target_entropy)).reshape(1)
            self._log.keep(ent_coef_loss=self.log_ent_coef.detach() * self.log_ent_coef.grad)
            step(self.ent_coef_optimizer)
            self.policy.ent_coef.copy_(self.log_ent_coef.detach()[0].exp())

    @th.no_grad()
    def _update_target_critic(self) -> None:
        th._foreach_lerp_(self._target_weights, self._critic_weights, self.tau)
        if self.batch_norm_stats:
            th._foreach_copy_(self.batch_norm_stats_target, self.batch_norm_stats)

    def _collected_parts(self, n_parts: int) -> Iterator[Collected | None]:
        """The transitions gathered since the last actor update, in order, shared out among the next updates."""
        rule = AdvantageRule(self.advantage, self.gamma, self.n_steps, self.gae_lambda)
        self.policy.set_training_mode(False)
        collected = self._rollout.take(self.policy, rule, self._vec_normalize_env)
        self.policy.set_training_mode(True)
        yield from [None] * n_parts if collected is None else collected.split(n_parts)

    def _measure_units(self) -> None:
        clock = self._n_updates + self._n_stored
        elapsed = max(clock - self._units_measured_at, 1)
        if self._n_updates > 0 and elapsed < units.INTERVAL:
            return
        self._units_measured_at = clock
        first = bool(self.policy.experience == 0)
        transitions = self.replay_buffer.sample_transitions(units.SAMPLE_SIZE, self._vec_normalize_env)
        reward_scale = units.measure_units(self.policy, transitions, elapsed)
        if first and self.log_ent_coef is not None:
            self.ent_coef_tensor = initial_ent_coef(self.ent_coef, reward_scale)
            self.log_ent_coef.detach().copy_(self.policy.ent_coef.log())

    def _update_learning_rates(self) -> None:
        self._update_learning_rate([self.ent_coef_optimizer] if self.ent_coef_optimizer else [])
        self._set_learning_rate(self.actor.optimizer, self.actor_learning_rate)
        self._set_learning_rate(self.critic.optimizer, self.critic_learning_rate)
        if self.policy.behavior_head is not None:
            self._set_learning_rate(self.policy.behavior_head.optimizer, self.behavior_learning_rate)

    def set_parameters(self, *args: Any, **kwargs: Any) -> None:
        super().set_parameters(*args, **kwargs)
        if self.log_ent_coef is not None:
            self.log_ent_coef.detach().copy_(self.policy.ent_coef.log())
        else:
            # A fixed coefficient is an argument, so the one stored with the weights does not override it.
            self.ent_coef_tensor = initial_ent_coef(self.ent_coef)

    def _probe(self, observations: Any) -> list[th.Tensor]:
        return [
            self.policy.states(observations).outputs,
            *self.critic(observations, self.actor(observations, deterministic=True)),
        ]

    def _excluded_save_params(self) -> list[str]:
        aliases = ["actor", "critic", "critic_target", "batch_norm_stats", "batch_norm_stats_target"]
        return [*super()._excluded_save_params(), *aliases, "_critic_weights", "_target_weights"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts = ["policy", "actor.optimizer", "critic.optimizer"]
        if self.policy.behavior_head is not None:
            state_dicts.append("policy.behavior_head.optimizer")
        if self.ent_coef_optimizer is None:
            return state_dicts, []
        return [*state_dicts, "ent_coef_optimizer"], ["log_ent_coef"]
