"""When a model warms up, how its updates are grouped, and what entropy it aims for meanwhile."""

from collections.abc import Iterator

from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit

from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.guards.guarded import GuardedAlgorithm

# The most critic steps in one call of the update. More would only lengthen its build.
MAX_BLOCK = 5
# gradient_steps="auto" makes one update per transition, up to this many per step of a vector env.
MAX_UPDATES_PER_STEP = 64
# learning_starts="auto" fills the buffer to this many transitions.
WARM_UP = 2000
# A short run is cut to a quarter, but the first update needs this many.
LEAST_WARM_UP = 32


def steps_before_updating(n_wanted: float, n_rows: int, n_steps: float) -> int:
    """How much of a run of ``n_steps`` goes into filling the buffer from ``n_rows`` towards ``n_wanted``."""
    return int(max(min(n_wanted - n_rows, max(n_steps // 4, LEAST_WARM_UP - n_rows)), 0))


def blocks(start: int, end: int, policy_delay: int) -> Iterator[tuple[int, bool]]:
    """The calls that take the update count from start to end: each one's critic steps, and whether the policies step."""
    # A model's very first updates train all its networks, however few they are.
    is_first = start == 0 and end < policy_delay
    while start < end:
        is_whole = start % policy_delay == 0 and start + policy_delay <= end and policy_delay <= MAX_BLOCK
        n_steps = policy_delay if is_whole else 1
        start += n_steps
        yield n_steps, start % policy_delay == 0 or (is_first and start == end)


class PacedAlgorithm(GuardedAlgorithm):
    """What ``"auto"`` means for ``learning_starts``, ``gradient_steps`` and ``target_entropy``."""

    policy: AISACPolicy
    replay_buffer: ReplayBuffer
    policy_delay: int
    target_entropy: str | float
    # Whether gradient_steps is "auto", and the updates that are then waiting for a full block.
    _is_paced = False
    _n_owed = 0
    _n_stored = 0
    # What learning_starts="auto" last stood for, or None if it is the user's number.
    _planned_warm_up: int | None = None
    # The same for target_entropy.
    _planned_entropy: float | None = None
    _has_logged_data = False
    # The step until which a resumed run only collects.
    _refill_until = 0

    def _resolve_schedule(self) -> None:
        if self.gradient_steps == "auto":
            self._is_paced = self.train_freq == (1, TrainFrequencyUnit.STEP)
            self.gradient_steps = -1 if self._is_paced else 1
        if self.learning_starts == "auto":
            self._planned_warm_up = self.learning_starts = WARM_UP

    def _plan_warm_up(self, n_steps: int) -> None:
        n_rows = self.replay_buffer.size() * self.n_envs
        is_auto = self._planned_warm_up == self.learning_starts
        n_wanted = min(WARM_UP if is_auto else self.learning_starts, self.buffer_size)
        n_wanted = 0 if self._has_logged_data and n_rows else n_wanted
        # Resumed without its buffer, a trained critic would forget the task while it fitted the first few rows.
        n_missing = steps_before_updating(min(n_wanted, self._n_stored) if self._n_updates else n_wanted, n_rows, n_steps)
        until = n_missing and self.num_timesteps + n_missing
        self._refill_until = until if self._n_updates else 0
        if is_auto:
            self._planned_warm_up = self.learning_starts = 0 if self._n_updates else until

    def _plan_entropy(self) -> None:
        is_auto = self.target_entropy in ("auto", self._planned_entropy)
        self.target_entropy = self.policy.actions.target_entropy("auto" if is_auto else self.target_entropy, self._n_updates)
        self._planned_entropy = self.target_entropy if is_auto else None

    def _own_settings_held_back(self) -> bool:
        return super()._own_settings_held_back() and (self._planned_warm_up != self.learning_starts or not self.gradient_steps)

    def _paced(self, rollout: RolloutReturn) -> RolloutReturn:
        if not (self._is_paced and self.gradient_steps == -1):
            return rollout
        # With gradient_steps=-1, SB3 makes as many updates as this says that there were transitions.
        self._n_owed += min(self.n_envs, MAX_UPDATES_PER_STEP) * (self.num_timesteps > self.learning_starts)
        n_due = max(self._n_owed - (self._n_updates + self._n_owed) % self.policy_delay, 0)
        self._n_owed -= n_due
        return rollout._replace(episode_timesteps=n_due)
