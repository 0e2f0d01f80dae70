import numpy as np
import pytest
import torch as th

from sb3_aisac import AISAC
from sb3_aisac.networks.averaging import Average, averaging_share
from tests.helpers import CountingEnv, OnStep, small, weights


def test_it_matches_a_second_copy_that_follows_the_stepped_weights():
    own = [th.randn(2, 3, dtype=th.float64), th.randn(4, dtype=th.float64)]
    average = Average(own, th.zeros(12, dtype=th.float64))
    stepped, followers = [weight.clone() for weight in own], [weight.clone() for weight in own]
    for share in th.rand(20, dtype=th.float64):
        with average.ahead(share):
            th.testing.assert_close(own, stepped)
            for weight, reference, follower in zip(own, stepped, followers, strict=True):
                step = th.randn_like(weight)
                weight += step
                reference += step
                follower += share * (reference - follower)
        th.testing.assert_close(own, followers)


def test_a_look_or_an_error_leaves_the_average_exactly_as_it_was():
    weight, lead = th.randn(50), th.randn(50)
    average, before = Average([weight], lead), (weight.clone(), lead.clone())
    with average.ahead():
        assert not th.equal(weight, before[0])
    with pytest.raises(KeyboardInterrupt), average.ahead(th.tensor(0.5)):
        weight += 1
        raise KeyboardInterrupt
    assert th.equal(weight, before[0]) and th.equal(lead, before[1])


def test_a_young_average_has_a_short_memory():
    assert [averaging_share(0.005, n_steps) for n_steps in (0, 90, 10**6)] == pytest.approx([1, 0.1, 0.005])


@pytest.mark.parametrize("optimizer", [th.optim.Adam, th.optim.RMSprop])
@pytest.mark.parametrize("kwargs", [{}, {"n_action_samples": 0, "advantage": "gae"}], ids=str)
def test_the_average_changes_what_predict_uses_and_not_the_training(kwargs, optimizer):
    policy_kwargs = {"net_arch": [8], "optimizer_class": optimizer, "normalize_observations": False}
    plain, averaged = (
        small(policy_kwargs=policy_kwargs, learning_rate=0.01, actor_tau=tau, **kwargs).learn(40) for tau in (1, 0.005)
    )
    np.testing.assert_allclose(averaged.replay_buffer.actions, plain.replay_buffer.actions, atol=1e-4)
    th.testing.assert_close(weights(averaged.actor) + averaged._actor_lead, weights(plain.actor), atol=1e-4, rtol=0)
    assert averaged._actor_lead.abs().max() > 1e-3 and not plain._actor_lead.any()


@pytest.mark.parametrize("freeze", ["rate", "weights"])
def test_an_actor_that_is_frozen_in_the_middle_of_a_run_stops_at_once(freeze):
    kept = []

    def on_step(model):
        if model.num_timesteps == 60:
            kept.append(weights(model.actor))
            if freeze == "rate":
                model.actor_learning_rate = 0.0
            else:
                model.actor.requires_grad_(False)

    model = small().learn(100, OnStep(on_step))
    assert th.equal(weights(model.actor), kept[0])


def test_a_checkpoint_keeps_the_lead_and_other_weights_drop_it():
    model = small().learn(60)
    model.save("model")
    assert th.equal(AISAC.load("model", CountingEnv())._actor_lead, model._actor_lead) and model._actor_lead.any()
    model.set_parameters(small(seed=1).learn(20).get_parameters())
    assert not model.learn(0)._actor_lead.any()
