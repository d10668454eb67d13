import pytest
from hypothesis import given
from hypothesis import strategies as st

from gustfront import GustfrontError
from gustfront.training.recipes import Recipe, load_recipe


def test_the_shipped_recipes():
    ours, paper = load_recipe("stfft"), load_recipe("stfft-paper")
    assert (ours.history, ours.leads, ours.wrapper) == (4, 12, "moving")
    assert (paper.history, paper.leads, paper.wrapper, paper.stride) == (6, 18, "none", 12)
    assert (paper.loss, paper.learning_rate, paper.patience) == ({"mse": 1}, 1e-3, 20)


def test_overrides_as_typed():
    typed = [
        "Learning-Rate = 1e-4",
        "network.size=base",
        "network.depths=[1, 2, 3]",
        "network.pooling=max",
        "wrapper=None",
        "crop=none",
        "flips=False",
        "thresholds=2",
        "loss.soft_csi=0",
    ]
    recipe = load_recipe("stfft", typed)
    assert (recipe.learning_rate, recipe.wrapper, recipe.crop) == (1e-4, "none", None)
    assert (recipe.network.width, recipe.network.depths) == (16, (1, 2, 3))
    assert (recipe.flips, recipe.thresholds, recipe.loss) == (False, (2,), {"mse": 1})


def test_a_file_from_windows_builds_on_a_recipe(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(
        b'\xef\xbb\xbfbase = "stfft-paper"\r\n\r\nLeads = 6\r\n[network]\r\nwidth = 8\r\n'
    )
    recipe = load_recipe(path, ["leads=3"])
    assert (recipe.history, recipe.leads, recipe.network.width) == (6, 3, 8)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("learnig_rate=1", "did you mean 'learning_rate'"),
        ("width=4", "did you mean 'network.width'"),
        ("network.widht=4", "did you mean 'network.width'"),
        ("batch_size=0", "batch_size = '0'"),
        ("learning_rate=nan", "finite"),
        ("learning_rate=0,001", "learning_rate"),
        ("loss.msee=1", "did you mean 'mse'"),
        ("network.heads=3", "do not divide"),
        ("history=1", "history of 2"),
        ("quantity=snow", "unknown quantity"),
        ("epochs", "key=value"),
    ],
)
def test_mistakes_are_named(override, cause):
    with pytest.raises(GustfrontError, match=cause):
        load_recipe("stfft", [override])


@given(st.sampled_from([*Recipe.model_fields, "network.size", "loss.mse.x"]), st.text(max_size=8))
def test_any_override_gives_a_recipe_or_one_line(key, value):
    try:
        recipe = load_recipe("stfft", [f"{key}={value}"])
    except GustfrontError as error:
        assert "\n" not in str(error)
    else:
        assert Recipe.model_validate(recipe.model_dump(mode="json")) == recipe


def test_an_empty_file_is_no_recipe(tmp_path):
    (tmp_path / "mine.toml").touch()
    with pytest.raises(GustfrontError, match="is empty"):
        load_recipe(tmp_path / "mine.toml")


def test_hazard_tables_yield_to_later_settings(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('history = 5\ncrop = "none"\nnetwork = "SimVP"\n[for.dust]\nleads = 3')
    wind, dust = (load_recipe(path, quantity=name) for name in ("wind_gust", "aod"))
    assert (wind.history, wind.reach, wind.crop, wind.network.width) == (5, "2h", None, 8)
    assert (dust.history, dust.leads, dust.wrapper) == (5, 3, "residual")
    assert load_recipe(path, ["quantity=rain"], quantity="aod").wrapper == "moving"


def test_a_key_that_slipped_under_a_table_is_named(tmp_path):
    (tmp_path / "mine.toml").write_text("[network]\nwidth = 4\nepochs = 3")
    with pytest.raises(GustfrontError, match="'epochs' does not go under network"):
        load_recipe(tmp_path / "mine.toml")
