import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmfoundation import transforms as T


class Stamp(T.BaseTransform):
    """Its "random" number is new at every draw."""

    def __init__(self, draws_per_sample=1):
        self.numbers, self.draws_per_sample = itertools.count(), draws_per_sample

    @T.cache_randomness
    def draw(self):
        return next(self.numbers)

    def transform(self, results):
        return results | {"x": max(self.draw() for _ in range(self.draws_per_sample))}


def double(results):
    return results | {"x": results["x"] * 2}


def test_compose_stops_at_a_dropped_sample():
    assert T.Compose([double, double])({"x": 1}) == {"x": 4}
    assert T.Compose([lambda _: None, double])({"x": 1}) is None


def test_chances():
    np.random.seed(0)
    choice = T.RandomChoice([[], double, [double, double]], prob=[0.7, 0.2, 0.1])  # Their float sum is not 1.
    for transform, mean in (choice, 1.5), (T.RandomApply(double, 0.2), 1.2):
        assert np.mean([transform({"x": 1})["x"] for _ in range(2000)]) == pytest.approx(mean, abs=0.06)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        (dict(), dict(x=2)),
        (dict(mapping=dict(x="a")), dict(a=10)),
        (dict(mapping=dict(x="a"), remapping=dict(x="b")), dict(b=10)),
        (dict(mapping=dict(x="a"), auto_remap=False), dict(x=10)),
        (dict(mapping=dict(x=["a"]), remapping=dict(x=["b", ...])), dict(b=5)),
        (dict(mapping=dict(y=dict(z="a")), remapping=dict(y=dict(z="b"))), dict(b=5)),
        (dict(mapping=dict(y="absent")), dict(absent=None)),
        (dict(mapping=dict(y="absent"), allow_nonexist_keys=True), dict()),
    ],
)
def test_key_mapper(options, changes):
    assert T.KeyMapper(double, **options)(dict(x=1, a=5)) == dict(x=1, a=5) | changes


def test_a_hidden_key_is_not_seen_and_not_lost():
    seen = []
    mapper = T.KeyMapper(lambda results: seen.append(results) or results, dict(x=...), auto_remap=False)
    assert mapper(dict(x=1, a=5)) == dict(x=1, a=5)
    assert seen == [dict(a=5)]


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (T.KeyMapper(lambda _: None), "returned None"),
        (T.KeyMapper(remapping=dict(y="a")), "left no 'y'"),
        (T.KeyMapper(remapping=dict(a=["b", "c"])), "list of 2 values"),
        (T.TransformBroadcaster([], dict(y="x")), "y must be a list"),
        (T.TransformBroadcaster([], dict(y="a", z=["x", "x"])), "{'y': 1, 'z': 2}"),
        (T.TransformBroadcaster(Stamp(2), dict(y="a"), share_random_params=True), "Stamp.draw ran twice"),
    ],
)
def test_misuse_is_named(wrapper, message):
    with pytest.raises((KeyError, ValueError, TypeError, RuntimeError), match=message):
        wrapper(dict(x=1, a=[5]))


@pytest.mark.parametrize(("share", "stamps"), [(False, [0, 1, 2, 3]), (True, [0, 0, 1, 1])])
def test_broadcasting_shares_draws_within_one_sample(share, stamps):
    nested = T.RandomChoice([T.RandomApply(T.KeyMapper(Stamp()), 1)])
    broadcaster = T.TransformBroadcaster(nested, dict(x=["a", "b"]), share_random_params=share)
    assert [value for _ in range(2) for value in broadcaster(dict(a=0, b=0)).values()] == stamps


def test_the_cache_nests_stays_in_its_thread_and_ends_with_an_error():
    stamp = Stamp()

    def fail_while_caching():
        with T.cache_random_params([stamp]), ThreadPoolExecutor(1) as pool:
            with T.cache_random_params(stamp):
                assert stamp({}) == {"x": 0}
            assert pool.submit(stamp, {}).result() == {"x": 1}
            assert stamp({}) == {"x": 0}
            raise OSError("stop")

    with pytest.raises(OSError, match="stop"):
        fail_while_caching()
    assert stamp({}) == {"x": 2}


def test_a_transform_pickles_after_caching():
    flip = T.RandomFlip(1)
    with T.cache_random_params(flip):
        flip(dict(img=np.eye(2)))
    assert pickle.loads(pickle.dumps(flip))(dict(img=np.eye(2)))["flip"]


def test_avoiding_the_cache():
    @T.avoid_cache_randomness
    class Noise(T.Compose): ...

    class Tamed(Noise): ...

    with pytest.raises(RuntimeError, match="Noise cannot repeat"), T.cache_random_params([Noise([])]):
        pass
    with T.cache_random_params(Tamed(Stamp())):
        pass
    with pytest.raises(RuntimeError, match="cache draw"):
        T.avoid_cache_randomness(Stamp)
    with pytest.raises(TypeError, match="methods that take self"):
        T.cache_randomness(double)
