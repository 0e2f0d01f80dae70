import inspect
from pathlib import Path

import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import SACPolicy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from sb3_aisac import AISAC
from sb3_aisac.aisac.policies import AISACPolicy
from tests.helpers import ROOT, CountingEnv, OnStep, counting_envs, small, weights


@pytest.mark.parametrize(("ours", "theirs"), [(AISAC, SAC), (AISACPolicy, SACPolicy), (AISAC.learn, SAC.learn)])
def test_sacs_arguments_come_first_and_in_its_order(ours, theirs):
    names = list(inspect.signature(theirs).parameters)
    assert list(inspect.signature(ours).parameters)[: len(names)] == names


def test_the_networks_are_called_as_sacs_are():
    def shapes(model):
        observations, actions = th.rand(5, 3), th.rand(5, 2)
        actor, critic = model.actor, model.critic
        assert isinstance(critic(observations, actions), tuple)
        outputs = [actor(observations), actor(observations, deterministic=True), *actor.action_log_prob(observations)]
        outputs += [*actor.get_action_dist_params(observations)[:2], critic.q1_forward(observations, actions)]
        outputs += [*critic(observations, actions), *model.critic_target(observations, actions), model.log_ent_coef]
        return [output.shape for output in outputs]

    assert shapes(small()) == shapes(small(algorithm=SAC))


def test_predict_uses_the_target_policy():
    model = small().learn(20)
    model.policy.behavior_head.bias.data.fill_(3)
    observations = th.ones(4000, 3)
    target = model.policy.get_target_distribution(observations[:1])
    raw_actions = th.tensor(model.predict(observations.numpy())[0] / 2).atanh()
    th.testing.assert_close(th.tensor(model.predict(observations[:1].numpy(), deterministic=True)[0]), 2 * target.mean.tanh())
    th.testing.assert_close(raw_actions.std(0), target.stddev[0], rtol=0.05, atol=0)


@pytest.mark.parametrize("ent_coef", [0.3, "0.3", 0])
def test_a_fixed_entropy_coefficient_stays(ent_coef):
    model = small(ent_coef=ent_coef).learn(20)
    assert model.log_ent_coef is None and model.ent_coef_optimizer is None
    assert model.ent_coef_tensor.item() == model.logger.name_to_value["train/ent_coef"] == pytest.approx(float(ent_coef))


@pytest.mark.parametrize(("target_entropy", "sign"), [(-50, -1), ("50", 1)])
def test_a_learned_coefficient_starts_where_told_and_chases_the_target_entropy(target_entropy, sign):
    model = small(ent_coef="auto_0.1", target_entropy=target_entropy, learning_rate=0.01).learn(9)
    # Adam's first step has the size of its rate, which is three times the model's.
    assert model.log_ent_coef.item() == pytest.approx(th.tensor(0.1).log().item() + sign * 3 * 0.01, abs=1e-5)


def entropy_after(model, n_updates):
    model._n_updates = n_updates
    model.train(1, 8)
    return model.target_entropy


def test_the_automatic_target_entropy_falls_to_sacs_through_a_checkpoint():
    model = small().learn(9)
    assert [entropy_after(model, n) for n in (1, 100_000, 200_000)] == [-0.5, -0.5, -1]
    model.save("model")
    loaded = AISAC.load("model", CountingEnv()).learn(9)
    assert [entropy_after(loaded, n) for n in (300_000, 400_000, 10**7)] == [-1.5, -2, -2]


def test_a_target_entropy_of_the_users_own_does_not_fall():
    given, assigned = small(target_entropy=-0.5).learn(9), small().learn(9)
    assigned.save("model")
    assigned.target_entropy = -0.25
    loaded = AISAC.load("model", CountingEnv(), target_entropy=-0.5).learn(9)
    assert [entropy_after(model, 400_000) for model in (given, assigned, loaded)] == [-0.5, -0.25, -0.5]


@pytest.mark.parametrize(
    ("n_envs", "kwargs"),
    [
        (1, {"train_freq": 4, "gradient_steps": 3}),
        (1, {"train_freq": (2, "episode"), "gradient_steps": -1}),
        (3, {"train_freq": (2, "step"), "gradient_steps": -1}),
        (1, {"learning_starts": 0}),
        (1, {"gradient_steps": 0}),
        (2, {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}),
    ],
)
def test_it_steps_and_updates_as_often_as_sac(n_envs, kwargs):
    ours, theirs = (small(counting_envs(n_envs), algorithm, **kwargs).learn(25) for algorithm in (AISAC, SAC))
    assert (ours.num_timesteps, ours._n_updates) == (theirs.num_timesteps, theirs._n_updates)


def test_the_target_critic_moves_by_tau_at_its_interval():
    model = small(tau=0.25, target_update_interval=3)
    start = weights(model.learn(9).critic_target)
    assert th.equal(weights(model.learn(1, reset_num_timesteps=False).critic_target), start)
    model.learn(1, reset_num_timesteps=False)
    th.testing.assert_close(weights(model.critic_target), 0.75 * start + 0.25 * weights(model.critic))


@pytest.mark.parametrize("frozen", ["actor", "critic", "behavior"])
def test_each_network_has_its_own_rate(frozen):
    model = small(**{f"{frozen}_learning_rate": 0.0})
    networks = {"actor": model.actor, "critic": model.critic, "behavior": model.policy.behavior_head}
    before = {name: weights(network) for name, network in networks.items()}
    model.learn(20)
    assert [name for name, network in networks.items() if th.equal(weights(network), before[name])] == [frozen]


def test_schedules_follow_the_progress_and_never_go_negative():
    model = small(learning_rate=lambda left: 0.01 * left, actor_learning_rate=lambda left: 0.1 * left, train_freq=5)
    rates = {}
    optimizers = model.critic.optimizer, model.actor.optimizer, model.ent_coef_optimizer

    def note(model):
        rates[model.num_timesteps] = [optimizer.param_groups[0]["lr"] for optimizer in optimizers]

    note(model.learn(16, OnStep(note)))
    assert rates[11] == pytest.approx([0.00375, 0.0375, 3 * 0.00375]) and rates[20] == [0, 0, 0]


@pytest.mark.parametrize(
    ("net_arch", "actor_widths", "critic_widths"),
    [([5, 6], [5, 6], [5, 6]), ({"pi": [4], "qf": [7, 9]}, [4], [7, 9]), ([], [], []), (None, [128, 128], [128, 128])],
)
def test_net_arch_activation_and_n_critics(net_arch, actor_widths, critic_widths):
    model = small(policy_kwargs={"net_arch": net_arch, "n_critics": 3, "activation_fn": nn.Tanh, "log_std_init": -1}).learn(12)
    for layers, widths in ((model.actor.latent_pi, actor_widths), (model.critic.hidden, critic_widths)):
        assert [layer.bias.shape[-1] for layer in list(layers)[::3] if hasattr(layer, "bias")] == widths
        assert all(isinstance(layer, nn.Tanh) for layer in list(layers)[2::3])
    assert len({value.item() for value in model.critic(th.rand(1, 3), th.rand(1, 2))}) == 3


@pytest.mark.parametrize("optimizer_class", [th.optim.RMSprop, th.optim.AdamW, th.optim.SGD])
def test_custom_optimisers(optimizer_class):
    model = small(
        policy_kwargs={"net_arch": [8], "optimizer_class": optimizer_class, "optimizer_kwargs": {"weight_decay": 0.5}}
    )
    networks = model.actor, model.critic, model.policy.behavior_head
    before = [weights(network) for network in networks]
    model.learn(12)
    for network, start in zip(networks, before, strict=True):
        assert type(network.optimizer) is optimizer_class and network.optimizer.defaults["weight_decay"] == 0.5
        assert not th.equal(weights(network), start)


class NormExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, width):
        super().__init__(observation_space, width)
        self.layers = nn.Sequential(nn.Linear(3, width), nn.BatchNorm1d(width), nn.Dropout(0.1))

    def forward(self, observations):
        self.last_input = observations
        return self.layers(observations)


def with_extractor(shared, **kwargs):
    extractor = {"features_extractor_class": NormExtractor, "features_extractor_kwargs": {"width": 4}}
    return small(policy_kwargs={"net_arch": [8], "share_features_extractor": shared, **extractor}, **kwargs)


@pytest.mark.parametrize("shared", [True, False])
def test_only_the_actor_trains_a_shared_extractor(shared):
    model = with_extractor(shared, actor_learning_rate=0.0)
    before = weights(model.critic.features_extractor)
    model.learn(20)
    assert (model.critic.features_extractor is model.actor.features_extractor) == shared
    assert th.equal(weights(model.critic.features_extractor), before) == shared
    online, target = (critic.features_extractor.layers[1].running_mean for critic in (model.critic, model.critic_target))
    assert online.any() and th.equal(online, target)


@pytest.mark.parametrize(
    "kwargs", [{"behavior_objective": "parameter"}, {"advantage": "gae", "policy_delay": 1}, {"batch_size": 2}]
)
def test_a_custom_extractor_gets_raw_observations_and_eval_mode(kwargs):
    model = with_extractor(False, **kwargs).learn(20)
    first, second = (model.predict([1, 2, 3], deterministic=True)[0].tolist() for _ in range(2))
    assert first == second and model.actor.features_extractor.last_input.tolist() == [[1, 2, 3]]


def test_sb3s_callbacks():
    stop = StopTrainingOnRewardThreshold(28)
    evaluation = EvalCallback(Monitor(CountingEnv()), stop, eval_freq=15, n_eval_episodes=1, best_model_save_path="best")
    model = small().learn(100, [CheckpointCallback(10, "saves", save_replay_buffer=True), evaluation])
    assert model.num_timesteps == AISAC.load("best/best_model").num_timesteps == 15
    resumed = AISAC.load("saves/rl_model_10_steps", CountingEnv())
    resumed.load_replay_buffer("saves/rl_model_replay_buffer_10_steps")
    assert resumed.learn(5, reset_num_timesteps=False).replay_buffer.size() == 14


def test_tensorboard_gets_every_metric_that_the_manual_explains():
    small(tensorboard_log="board").learn(30, log_interval=1)
    (folder,) = Path("board").iterdir()
    logged = {tag for tag in EventAccumulator(str(folder)).Reload().Tags()["scalars"] if tag.startswith("train/")}
    explained = {
        line.split("`")[1] for line in (ROOT / "docs/metrics.md").read_text().splitlines() if line.startswith("| `train/")
    }
    assert folder.name == "AISAC_1" and logged | {"train/n_updates"} == explained


def test_a_callback_always_finds_the_losses_once_training_has_begun():
    found = []
    model = small(CountingEnv(action_space=spaces.Box(-1, 1, (1,))))
    model.learn(30, OnStep(lambda model: found.append("train/critic_loss" in model.logger.name_to_value)), log_interval=1)
    assert found == [False] * 9 + [True] * 21


def test_the_manual_explains_every_argument():
    manual = (ROOT / "docs/arguments.md").read_text()
    names = {*inspect.signature(AISAC).parameters, *inspect.signature(AISACPolicy).parameters}
    internal = {"_init_setup_model", "observation_space", "action_space", "lr_schedule", "behavior_rule", "scales_features"}
    assert {name for name in names - internal if f"`{name}`" not in manual} == set()


def test_sacs_policy_class_stands_for_ours_and_a_subclass_is_refused():
    assert type(small(policy=SACPolicy).policy) is AISACPolicy
    with pytest.raises(ValueError, match=r"^policy must be"):
        small(policy=type("Custom", (SACPolicy,), {}))


def test_gamma_and_a_fixed_coefficient_can_be_changed_during_a_run():
    model = small(ent_coef=0.5, n_steps=1).learn(10)
    model.gamma, model.ent_coef_tensor = 0.25, th.tensor(0.125)
    model.learn(2, reset_num_timesteps=False)
    assert (model.replay_buffer.sample(1).discounts.item(), model.logger.name_to_value["train/ent_coef"]) == (0.25, 0.125)
