from pathlib import Path

import pytest

from sb3_aisac.study import command
from tests.study.helpers import OUT, TINY, plan

DEFAULT = "default:\n  policy: MlpPolicy\n"


@pytest.fixture
def refusal(capsys):
    def message(*arguments):
        with pytest.raises(SystemExit):
            command.main([*TINY, *OUT, *arguments])
        assert not Path("my study").exists()
        return capsys.readouterr().err

    return message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--algos", "aisac", "asiac"], "Unknown algorithm 'asiac'. Did you mean 'aisac'?"),
        (["--algos", "sac", "--envs", "Pendulum-v1", "Hoper-v5"], "Did you mean 'Hopper-v5'?"),
        (["--algos", "sac", "--envs", "nowhere:Pendulum-v1"], "Cannot import 'nowhere'"),
        (["--algos", "sac", "--envs", "Pendulum-v1", "gymnasium:Pendulum-v1"], "lists Pendulum-v1 twice"),
        (["--algos", "sac", "sac"], "used twice"),
        (["--algos", "sac", "--seeds", "10000000000000000000000"], "at most 1000"),
        (["--algos", "sac", "--seeds", "2", "--first-seed", str(2**32 - 1)], "between 0 and 4294967295"),
        (["--algos", "sac", "--first-seed", "-1"], "between 0 and"),
        (["--variant", "a", "aisac", "gama:0.9"], "Did you mean 'gamma'?"),
        (["--variant", "a", "aisac", "gamma:1.5"], "gamma must be"),
        (["--variant", "a", "aisac", "behavior:target"], "quote a string"),
        (["--variant", "a", "sac", "policy_kwargs:dict(activation_fn=lambda: 0)"], "Can't pickle"),
        (["--variant", "../a", "aisac"], "takes a label"),
        (["--variant", "a", "aisac", "missing.yml"], "missing.yml"),
        (["--algos", "sac", "--eval-freq", "21"], "nothing would be evaluated"),
        (["--algos", "sac", "--slurm", "partition:cpu"], "Cannot read --slurm"),
        (["--variant", "a", "aisac", "normalize:True", "--diagnostics"], "cannot be used with normalize"),
        ([], "Give --algos or --variant"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(refusal, arguments, message):
    assert message in refusal(*arguments)


@pytest.mark.parametrize("algo", ["aisac", "sac", "ppo"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEFAULT + "  learning_rate: 1e-3", "learning_rate is the text '1e-3', not a number. In YAML, write it in full or as"),
        (DEFAULT + "  learning_rate: 0,001", "a number or a schedule"),
        (DEFAULT + "  gamma: '0.9'", "gamma is the text '0.9'"),
        (DEFAULT + "  policy_kwargs: {optimizer_kwargs: {eps: 1e-5}}", "policy_kwargs.optimizer_kwargs.eps is the text"),
        (DEFAULT + "  env_kwargs: dict(g=5)", "env_kwargs must be a mapping"),
        (DEFAULT + "Pendulum-v1:\n", "The entry 'Pendulum-v1' of mine.yml must hold"),
        ("default:\n  gamma: 0.9", "names no policy"),
        ("", "must map envs"),
    ],
)
def test_mistakes_in_a_file_are_refused(refusal, algo, text, message):
    Path("mine.yml").write_text(text)
    assert message in refusal("--variant", "a", algo, "mine.yml")


@pytest.mark.parametrize("key", ["pendulum-v1", "Pendulum", "Pendulum-v0", "Pendulum_v1", "Pendlum-v1", "other:Pendulum-v1"])
def test_an_entry_that_nearly_names_the_env_is_refused(refusal, key):
    Path("mine.yml").write_text(f"{DEFAULT}{key}:\n  policy: MlpPolicy\n")
    assert f"has an entry '{key}' but none for 'Pendulum-v1'" in refusal("--variant", "a", "sac", "mine.yml")


def test_other_envs_entries_schedules_and_sacs_text_numbers_pass():
    values = "  learning_rate: lin_1e-3\n  ent_coef: 1e-2\n  n_timesteps: 1e6\n"
    Path("mine.yml").write_text(f"{DEFAULT}{values}Reacher-v5: {{}}\nInvertedDoublePendulum-v5: {{}}\nElsewhere-v0: {{}}")
    (run,) = plan("--variant", "a", "sac", "mine.yml", "--envs", "InvertedPendulum-v5")
    assert run.hyperparams == {"policy": "MlpPolicy", "learning_rate": "lin_1e-3", "ent_coef": "1e-2"}


def test_peers_get_their_v4_settings_on_v5():
    assert plan("--algos", "sac", "--envs", "Hopper-v5")[0].hyperparams["learning_starts"] == 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variants_own_file(encoding):
    Path("mine.yml").write_bytes("default:\r\n  policy: MlpPolicy  # é\r\n  tau: 0.5\r\n".encode(encoding))
    (run,) = plan("--variant", "mine", "active_sac", "mine.yml", "defensive_coef:0.3", "--first-seed", "7")
    assert (run.seed, run.hyperparams) == (7, {"policy": "MlpPolicy", "tau": 0.5, "defensive_coef": 0.3})
