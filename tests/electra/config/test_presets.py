from pathlib import Path

import pytest

from data_prep.common.errors import UserError
from electra.config import library
from electra.config.presets import load_config


def test_there_are_nvidias_twelve_and_our_eight(electra):
    status, out, _ = electra("presets")
    names = [line.split()[0] for line in out.splitlines()]
    assert status == 0 and len(names) == 20
    assert set(names[:8]) == {"auto", "demo", "tiny", "mini", "small", "medium", "base", "large"}
    assert [load_config(name).name for name in names] == names
    assert sorted(names) == library.names("preset")


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("dgxa100_1gpu_apm", {}, "Did you mean 'dgxa100_1gpu_amp'.*demo"),
        ("tiny", {"learning_rat": "1"}, "Did you mean 'learning_rate'"),
        ("tiny", {"phase3.passes": "1"}, "Did you mean 'phase"),
        ("tiny", {"model": "bsae"}, "Did you mean 'base'"),
        ("tiny", {"optimizer": "lam"}, "optimizer cannot be 'lam'.*'adamw', 'lamb' or 'muon'"),
        ("tiny", {"global_batch": "0"}, "global_batch cannot be '0'"),
        ("tiny", {"global_batch": "2.5"}, "global_batch cannot be '2.5'"),
        ("tiny", {"learning_rate": "nan"}, "learning_rate cannot be 'nan'"),
        ("tiny", {"heads": "5"}, "hidden_size 128 does not split into 5"),
        ("small", {"generator_hidden_size": "16"}, "generator_hidden_size 16 is too small"),
        ("tiny", {"model": "bas"}, "Did you mean 'base'"),
        ("missing.toml", {}, "no file missing.toml"),
    ],
)
def test_mistakes_are_refused_with_the_nearest_right_thing(preset, settings, message):
    with pytest.raises(UserError, match=message):
        load_config(preset, settings)


def test_a_phases_key_sets_both_unless_it_names_one():
    config = load_config(
        "tiny", {"phase2.global_batch": "4", "global_batch": "1e2", "dropout": "0.3"}
    )
    assert [phase.global_batch for phase in config.phases] == [100, 4]
    assert {recipe.dropout for recipe in config.recipes.values()} == {0.3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_users_file_as_people_save_it(encoding):
    text = '# Größe\r\n\r\nExtends = "Small"\r\nOptimizer = "LAMB"\r\n[Phase2]\r\npasses = 1\r\n'
    Path("mine.toml").write_bytes(text.encode(encoding))
    config = load_config("mine.toml")
    assert (config.name, config.model.hidden_size, config.phases[1].passes) == ("mine", 256, 1)
    assert config.recipes["reduced"].optimizer == "lamb"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"layers = ", "mine.toml is not valid TOML"),
        (b"layer = 2", "mine.toml.*Did you mean 'layers'"),
        (b'extends = "mine.toml"', "mine.toml extends more than"),
        (b"# caf\xe9\nlayers = 2", "mine.toml is not Unicode"),
        (b"a = " + b"[" * 30_000, "mine.toml is not valid TOML"),
        (b"lr = 1e-3\nlearning_rate = 5e-2", "mine.toml: lr and learning_rate both set"),
        (b"layers = 2\nLAYERS = 3", "mine.toml: layers and LAYERS both set"),
        (b"#" * 100_000, "mine.toml is over"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(content, message):
    Path("mine.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_config("mine.toml")


def test_transformers_names_for_keys_mean_the_same():
    usual = load_config("tiny", {"LR": "1e-3", "phase2.batch-size": "4", "mlm_probability": "0.2"})
    ours = {"learning_rate": "1e-3", "phase2.global_batch": "4", "mask_prob": "0.2"}
    assert usual == load_config("tiny", ours)


@pytest.mark.parametrize("key", ["layers", "hidden_size", "global_batch", "gpus", "max_positions"])
def test_a_huge_number_is_refused_with_its_limit(key):
    with pytest.raises(UserError, match=f"{key} cannot be '1e12'.* less than or equal to"):
        load_config("tiny", {key: "1e12"})
