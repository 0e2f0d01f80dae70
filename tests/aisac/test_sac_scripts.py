"""Scripts that treat the policy as SAC's."""

import numpy as np
import pytest
import torch as th
from scipy import stats
from stable_baselines3.sac.policies import SACPolicy

from sb3_aisac import AISAC
from tests.helpers import CountingEnv, small, weights

STATES = np.random.default_rng(0).uniform(0, 6, (32, 3)).astype(np.float32)


def act(model):
    return model.predict(STATES, deterministic=True)[0]


def test_noise_on_every_entry_of_the_state_dict():
    model = small().learn(30)
    before = act(model)
    model.policy.load_state_dict(
        {name: value + 1e-3 * th.randn_like(value) for name, value in model.policy.state_dict().items()}
    )
    assert 0 < np.abs(act(model) - before).max() < 0.1
    assert np.isfinite(act(model.learn(20)))[0, 0]


def copy_parameters(source, destination):
    for theirs, ours in zip(source.actor.parameters(), destination.actor.parameters(), strict=True):
        ours.data.copy_(theirs)


@pytest.mark.parametrize(
    "copy_actor",
    [
        copy_parameters,
        lambda source, destination: destination.actor.load_state_dict(source.actor.state_dict()),
        lambda source, destination: destination.actor.load_from_vector(source.actor.parameters_to_vector()),
    ],
    ids=["parameters", "state dict", "vector"],
)
def test_a_copied_actor_keeps_its_actions_and_leaves_the_critic_alone(copy_actor):
    source, destination = small(CountingEnv(env_id=5, length=30)).learn(60), small(seed=1).learn(30)
    inputs = th.as_tensor(STATES), th.zeros(32, 2)
    before = destination.critic(*inputs)
    copy_actor(source, destination)
    np.testing.assert_array_equal(act(destination), act(source))
    th.testing.assert_close(destination.critic(*inputs), before, rtol=0, atol=0)


def test_the_average_of_two_checkpoints_acts_between_them():
    model = small(learning_rate=3e-3).learn(60)
    first, before = weights(model.actor), act(model)
    last, after = weights(model.learn(30, reset_num_timesteps=False).actor), act(model)
    model.actor.load_from_vector(((first + last) / 2).numpy())
    assert np.abs(act(model) - (before + after) / 2).mean() < 0.25 * np.abs(after - before).mean()


def test_the_density_of_a_given_action_as_airl_computes_it():
    policy = small().learn(30).policy
    assert isinstance(policy, SACPolicy)
    mean, log_std, _ = policy.actor.get_action_dist_params(th.as_tensor(STATES))
    actions = th.as_tensor(policy.scale_action(np.full((32, 2), 1.0)))
    found = policy.actor.action_dist.proba_distribution(mean, log_std).log_prob(actions)
    expected = stats.norm(mean.detach(), log_std.detach().exp()).logpdf(np.arctanh(0.5)) - np.log(0.75)
    np.testing.assert_allclose(found.detach(), expected.sum(1), rtol=1e-4)


@pytest.mark.parametrize("path", ["policy", "policy.actor", "actor.latent_pi", "critic.hidden"])
def test_a_part_that_went_through_torch_compile_trains_saves_and_loads(path):
    model = small()
    *parents, name = path.split(".")
    owner = getattr(model, parents[0]) if parents else model
    setattr(owner, name, th.compile(getattr(owner, name), backend="eager"))
    model.learn(14).save("model")
    np.testing.assert_allclose(act(AISAC.load("model")), act(model), atol=1e-6)
    np.testing.assert_allclose(act(small().learn(14)), act(model), atol=1e-5)
    model.set_parameters("model")
