import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from equilib import ScenarioError
from equilib_standard import Beta, Data, Discrete, Exponential, Gamma, Lognormal, Normal, StudentT, Uniform, kernels
from equilib_standard.sampler import BLOCK, LANES
from standard.kinds import bound, generator

LAWS = {
    "normal": (bound(Normal, mean=3, sd=2), stats.norm(3, 2)),
    "lognormal": (bound(Lognormal, mu=1, sigma=0.5), stats.lognorm(0.5, scale=np.e)),
    "uniform": (bound(Uniform, low=-1, high=4), stats.uniform(-1, 5)),
    "exponential": (bound(Exponential, mean=3), stats.expon(scale=3)),
    **{f"gamma {a}": (bound(Gamma, shape=a, scale=2), stats.gamma(a, scale=2)) for a in (0.1, 1, 2.5, 1e4)},
    **{f"beta {a} {b}": (bound(Beta, a=a, b=b), stats.beta(a, b)) for a, b in [(2, 5), (0.5, 0.6), (0.2, 3), (3, 0.7)]},
    **{f"t {df}": (bound(StudentT, df=df, loc=1, scale=2), stats.t(df, 1, 2)) for df in (1, 5)},
}


@pytest.mark.parametrize(("law", "truth"), LAWS.values(), ids=LAWS)
def test_draws_and_quantiles_follow_the_law(law, truth):
    law.validate(())
    draws = law.sample(generator(), (1_000_000,))
    assert stats.kstest(draws[:50_000], truth.cdf).pvalue > 1e-3
    levels = np.concatenate([[1e-5, 1e-4, 1e-3], np.linspace(0.01, 0.99, 99), [1 - 1e-3, 1 - 1e-4, 1 - 1e-5]])
    np.testing.assert_allclose(law.quantile(levels), truth.ppf(levels), rtol=1e-9)
    counts = np.histogram(draws, [-np.inf, *truth.ppf(levels), np.inf])[0]
    assert stats.chisquare(counts, len(draws) * np.diff([0, *levels, 1])).pvalue > 1e-3


@pytest.mark.parametrize(("name", "start"), [("normal", 3 + 2 * 4.04), ("exponential", 3 * 9.26)])
def test_the_tail_beyond_the_ziggurat(name, start):
    law, truth = LAWS[name]
    tail = np.concatenate([(x := law.sample(generator(seed), (200_000,)))[x > start] for seed in range(200)])
    assert stats.binomtest(len(tail), 40_000_000, truth.sf(start)).pvalue > 1e-3
    assert stats.kstest(truth.sf(tail) / truth.sf(start), "uniform").pvalue > 1e-3


def test_ziggurat_layers_have_equal_areas():
    areas = kernels.EDGES[:, 1:-1] * np.diff(kernels.HEIGHTS)[:, 1:]
    np.testing.assert_allclose(areas / (kernels.EDGES[:, :1] * kernels.HEIGHTS[:, 1:2]), 1, rtol=1e-9)


def test_each_lane_is_numpys_sfc64():
    seeds = generator().bit_generator.random_raw(4 * (LANES + 1))
    lane = np.random.SFC64()
    lane.state = {**lane.state, "state": {"state": seeds[5 : 4 * LANES : LANES]}}
    draws = bound(Uniform, low=0, high=1).sample(generator(), (3 * BLOCK,))[5::LANES]
    np.testing.assert_array_equal(draws, ((lane.random_raw(len(draws)) >> 12) + 0.5) / 2**52)


@pytest.mark.parametrize("name", ["normal", "gamma 2.5"])
def test_draws_are_uncorrelated_within_and_across_lanes(name):
    draws = stats.zscore(LAWS[name][0].sample(generator(), (500_000,)))
    for series in (draws, stats.zscore(abs(draws))):
        lags = [*range(1, LANES + 2), BLOCK]
        assert max(abs(series[lag:] @ series[:-lag]) for lag in lags) < 4.5 * len(series) ** 0.5


def test_the_vector_exponential_is_within_an_ulp():
    mu = np.concatenate([np.linspace(-750, 709.7, 20_001), generator().normal(size=20_000)])
    draws = bound(Lognormal, mu=mu, sigma=0).sample(generator(), (1, len(mu)))[0]
    np.testing.assert_array_max_ulp(draws, np.exp(mu), 1)
    assert bound(Lognormal, mu=[-1e9, 1e9], sigma=0).sample(generator(), (1, 2)).tolist() == [[0, np.inf]]


@pytest.mark.parametrize("mean", [5, [1, 2, 3], [[1], [2]], [[1, 2, 3], [4, 5, 6]]])
@pytest.mark.parametrize("count", [0, 1, 1001])
def test_fields_broadcast_against_one_draw(mean, count):
    draws = bound(Normal, mean=mean, sd=0).sample(generator(), (count, 2, 3))
    np.testing.assert_array_equal(draws, np.broadcast_to(mean, (count, 2, 3)))


def test_entries_may_have_different_shapes():
    shapes = np.array([0.3, 1, 7])
    draws = bound(Gamma, shape=shapes, scale=1).sample(generator(), (20_000, 3))
    assert stats.kstest(stats.gamma(shapes).cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_a_beta_with_tiny_shapes_is_a_coin():
    assert bound(Beta, a=1e-4, b=3e-4).sample(generator(), (100_000,)).mean() == pytest.approx(0.25, abs=0.005)


def test_threads_draw_what_one_thread_would():
    def draw(seed):
        return LAWS["beta 2 5"][0].sample(generator(seed), (20_000,))

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(draw, range(8))), [draw(seed) for seed in range(8)])


def test_a_singular_covariance_in_mixed_units():
    units = np.array([1e-8, 1, 1e8, 0])
    correlation = np.array([[1, 1, 0.5, 0], [1, 1, 0.5, 0], [0.5, 0.5, 1, 0], [0, 0, 0, 0]])
    law = bound(Normal, mean=[0, 0, 2e8, 7], cov=correlation * np.outer(units, units))
    law.validate(law.shape)
    for draws in (law.sample(generator(), (100_000, 4)), law.quantile(generator().random((100_000, 4)))):
        scaled = draws / [1e-8, 1, 1e8, 1]
        np.testing.assert_allclose(np.cov(scaled.T), correlation, atol=0.02)
        np.testing.assert_allclose(scaled.mean(axis=0), [0, 0, 2, 7], atol=0.02)
        np.testing.assert_allclose(scaled[:, 0], scaled[:, 1], atol=1e-13)


def test_moments_of_student_t():
    assert bound(StudentT, df=[3, 1, 8], scale=[1, 0, 1]).moments == 3


def test_discrete_frequencies_and_quantiles():
    law = bound(Discrete, values=[5, -1, 9, 2], probabilities=[0.6999, 0.3, 0, 0.0001])
    values, counts = np.unique(law.sample(generator(), (500_000, 2)), return_counts=True)
    assert values.tolist() == [-1, 2, 5]
    assert stats.chisquare(counts, [300_000, 100, 699_900]).pvalue > 1e-3
    assert law.quantile(np.array([0, 0.2999, 0.30005, 0.3002, 1])).tolist() == [-1, -1, 2, 5, 5]


def test_discrete_rows_are_drawn_whole():
    law = bound(Discrete, values=[[1, 10], [2, 20]])
    law.validate((3, 2))
    for draws in (law.sample(generator(), (5000, 3, 2)), law.quantile(generator().random((5000, 3, 2)))):
        assert (draws[..., 1] == 10 * draws[..., 0]).all()
        assert draws[..., 0].mean() == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize(
    ("cls", "fields", "message"),
    [
        (Normal, {"sd": -1}, "sd: must be finite and at least 0, but is -1"),
        (Normal, {"mean": [1, 2, 3]}, "mean: has shape"),
        (Normal, {"sd": 2, "cov": np.eye(2)}, "not both"),
        (Normal, {"cov": np.eye(3)}, "cov: has 3 rows"),
        (Normal, {"cov": [1, 2]}, "square"),
        (Normal, {"cov": [[1e-20, 1e-21], [0, 1e-20]]}, "symmetric"),
        (Normal, {"cov": [[1e-20, 1.01], [1.01, 1e20]]}, "semidefinite"),
        (Normal, {"cov": [[0, 1e-30], [1e-30, 1]]}, "semidefinite"),
        (Normal, {"cov": [[-1e-30, 0], [0, 1]]}, "diagonal"),
        (Lognormal, {"mu": np.inf, "sigma": 1}, "mu: must be finite"),
        (Uniform, {"low": 2, "high": 1}, "low: must be at most"),
        (Exponential, {"mean": -1}, "mean: must"),
        (Gamma, {"shape": 0, "scale": 1}, "shape: must"),
        (Beta, {"a": 1, "b": 0}, "b: must"),
        (StudentT, {"df": 0}, "df: must"),
        (Discrete, {"values": []}, "values: must"),
        (Discrete, {"values": [[1, 2, 3]]}, "values: has rows"),
        (Discrete, {"values": [1, 2], "probabilities": [1]}, "list of 2"),
        (Discrete, {"values": [1, 2], "probabilities": [0.5, 0.4]}, "sum to 0.9"),
        (Discrete, {"values": [1, 2], "probabilities": [1.5, -0.5]}, "at least 0"),
    ],
)
def test_bad_fields_are_refused(cls, fields, message):
    with pytest.raises(ScenarioError, match=message):
        bound(cls, **fields).validate((2,))


def test_loading_the_plugin_loads_no_heavy_library():
    code = "import sys, equilib_standard; print({'numba', 'scipy', 'daqp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture
def table(tmp_path):
    (file := tmp_path / "synthetic.csv").write_text("a,b\n1,10\n2,\n3,30\n4,40\n5,50\n")
    return file


def test_data_rows_and_blocks(table):
    single, pair = Data(table, "a").rows(), Data(table, columns=["b", "a"], exact=True).rows()
    blocks = Data(table, "a", block=2).rows()
    assert single.values.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(pair.values[:2], [[10, 1], [np.nan, 2]])
    assert blocks.values.tolist() == [[1, 2], [3, 4]]
    assert Data(table, columns=["a"], block=2).rows().values.shape == (2, 2, 1)
    assert single.source == pair.source != blocks.source
    assert (single.exact, pair.exact) == (False, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "give either"),
        ({"column": "a", "columns": ["b"]}, "give either"),
        ({"column": "a", "block": 0}, "at least 1"),
        ({"column": "a", "block": 6}, "only 5 rows"),
    ],
)
def test_bad_data_fields_are_refused(table, fields, message):
    with pytest.raises(ScenarioError, match=message):
        Data(table, **fields).rows()
