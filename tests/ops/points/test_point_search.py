"""Sampling and neighbour searches against loops in numpy."""

import math

import numpy as np
import pytest
import torch
from op_testing import only_on, sprinkled

from mmfoundation import ops
from mmfoundation.ops._op import OPS

CLOUDS = {
    "random": lambda count: torch.randn(2, count, 3),
    "lattice": lambda count: torch.randint(4, (2, count, 3)).float(),  # full of ties and repeats
    "hostile": lambda count: sprinkled(torch.randn(2, count, 3), share=0.05),
    "double": lambda count: 1e9 + torch.randn(2, count, 3, dtype=torch.float64),
}
every_cloud = pytest.mark.parametrize("kind", CLOUDS)


@np.errstate(all="ignore")
def squares(cloud, point):
    x, y, z = np.square(cloud.numpy() - point.numpy()).T
    return x + y + z


def furthest(cloud, count):
    """mmcv's ties: each of T threads keeps its first best, and the upper half must beat the lower."""
    threads = min(2 ** int(math.log2(len(cloud))), 1024)
    gaps, picks = np.where(cloud.isfinite().all(1), 1e10, -1), [0]
    while len(picks) < count:
        gaps = np.fmin(gaps, squares(cloud, cloud[picks[-1]]))
        best = [thread + threads * gaps[thread::threads].argmax() for thread in range(threads)]
        while half := len(best) // 2:
            best = [b if gaps[b] > gaps[a] else a for a, b in zip(best[:half], best[half:], strict=True)]
        picks.append(int(best[0]) if gaps[best[0]] > 0 else 0)
    return picks


@every_cloud
@pytest.mark.parametrize(("count", "wanted"), [(1, 2), (7, 9), (1100, 12)])
def test_sampling(device, kind, count, wanted):
    clouds = CLOUDS[kind](count)
    expected = [furthest(cloud, wanted) for cloud in clouds]
    assert ops.furthest_point_sample(clouds.to(device), wanted).tolist() == expected
    assert OPS["furthest_points"].reference(clouds, wanted, False).tolist() == expected
    if count < 100 or kind == "lattice":
        matrices = torch.tensor(np.array([[squares(cloud, point) for point in cloud] for cloud in clouds]))
        assert ops.furthest_point_sample_with_dist(matrices.to(device), wanted).tolist() == expected


@only_on("cpu", "cuda")
def test_sampling_a_large_cloud(device):
    cloud = torch.randn(140_000, 3)
    assert ops.furthest_point_sample(cloud[None].to(device), 20).tolist() == [furthest(cloud, 20)]


@every_cloud
@pytest.mark.parametrize(("count", "k"), [(0, 1), (2, 3), (300, 3), (150, 40)])
def test_nearest(device, kind, count, k):
    clouds, queries = CLOUDS[kind](count), CLOUDS[kind](9)
    found = ops.knn(k, clouds.to(device), queries.to(device)).mT
    for cloud, own, rows in zip(clouds, queries, found.tolist(), strict=True):
        for query, row in zip(own, rows, strict=True):
            near = sorted((square, i) for i, square in enumerate(squares(cloud, query)) if square < math.inf)
            assert row == ([i for _, i in near] + [0] * k)[:k]


@only_on("cpu", "baseline", "cuda")
def test_three_nearest_in_a_large_cloud(device):
    target, source = torch.randn(1, 700, 3), torch.randn(1, 5000, 3)
    wanted = torch.cdist(target.double(), source.double()).topk(3, largest=False)
    distances, indices = ops.three_nn(target.to(device), source.to(device))
    torch.testing.assert_close(
        (distances.cpu(), indices.cpu()), (wanted.values.float(), wanted.indices.int())
    )


@only_on("cpu", "baseline")
@pytest.mark.parametrize("kind", ["lattice", "double"])
def test_nearest_for_many_queries_with_many_candidates(device, kind):
    clouds, queries = CLOUDS[kind](2500), CLOUDS[kind](70)
    wanted = [squares(clouds[0], query).argsort(kind="stable")[:20].tolist() for query in queries[0]]
    assert ops.knn(20, clouds, queries)[0].T.tolist() == wanted


def test_nearest_in_feature_space():
    rows = torch.randn(2, 30, 5, dtype=torch.float64)
    wanted = (rows[:, :, None] - rows[:, None]).norm(dim=3).argsort()[..., :4]
    assert ops.knn(4, rows).mT.tolist() == wanted.tolist()


def members(cloud, centre, inner, outer, count, nothing=0):
    inner, outer = cloud.new_tensor([inner, outer]).square().tolist()
    hits = [
        i
        for i, square in enumerate(squares(cloud, centre).tolist())
        if square == 0 or inner <= square < outer
    ]
    return (hits + hits[:1] * count)[:count] or [nothing] + [0] * (count - 1)


@every_cloud
@pytest.mark.parametrize("sizes", [(0, 0.5, 4), (1, 2, 40), (0, 0, 2), (0, math.inf, 3)])
def test_balls(device, kind, sizes):
    clouds = CLOUDS[kind](130)
    centres = torch.cat([clouds[:, :20], CLOUDS[kind](20)], 1)
    wanted = [
        [members(cloud, each, *sizes) for each in own] for cloud, own in zip(clouds, centres, strict=True)
    ]
    assert ops.ball_query(*sizes, clouds.to(device), centres.to(device)).tolist() == wanted


def test_stacked_balls_and_groups(device):
    counts, centre_counts = [30, 0, 9, 50], [4, 2, 0, 7]
    points, centres = torch.randn(89, 3), torch.randn(13, 3)
    clouds = zip(points.split(counts), centres.split(centre_counts), strict=True)
    balls = [(cloud, members(cloud, centre, 0.3, 0.9, 5, -1)) for cloud, own in clouds for centre in own]
    both_counts = torch.tensor([counts, centre_counts], device=device)
    found = ops.ball_query(0.3, 0.9, 5, points.to(device), centres.to(device), *both_counts)
    assert found.tolist() == [ball for _, ball in balls]
    wanted = [[cloud[i].tolist() if 0 <= i < len(cloud) else [0] * 3 for i in ball] for cloud, ball in balls]
    assert ops.grouping_operation(points.to(device), found, *both_counts).mT.tolist() == wanted


@pytest.mark.parametrize("counts", [[9, 9], [-3, 13]])
def test_counts_that_do_not_fit(device, cuda_kernels, counts):
    points, counts = torch.zeros(10, 3, device=device), torch.tensor(counts, device=device)
    if cuda_kernels:
        assert ops.ball_query(0, 1, 12, points, points, counts, counts).max() < 10
    else:
        with pytest.raises(ValueError, match="xyz_batch_cnt must be counts that add up to 10"):
            ops.ball_query(0, 1, 12, points, points, counts, counts)


def test_empty_clouds(device):
    nothing, point = torch.zeros(1, 0, 3, device=device), torch.zeros(1, 1, 3, device=device)
    assert ops.ball_query(0, 1, 2, nothing, point).tolist() == [[[0, 0]]]
    assert ops.ball_query(0, 1, 2, point, nothing).shape == (1, 0, 2)
    assert [each.tolist() for each in ops.three_nn(point, nothing)] == [[[[math.inf] * 3]], [[[0] * 3]]]
    assert ops.furthest_point_sample(nothing, 0).shape == (1, 0)
    with pytest.raises(ValueError, match="has none"):
        ops.furthest_point_sample(nothing, 1)


def test_the_sampler_joins_its_parts():
    points, features = torch.randn(1, 40, 3), torch.randn(1, 2, 40)
    picks = ops.PointsSampler([3, 4], ["D-FPS", "FS"], [10, -1])(points, features)[0].tolist()
    rows = torch.cat([points[0], features[0].T], 1)[10:]
    by_features = [0]
    for _ in range(3):
        by_features.append(int(torch.cdist(rows, rows[by_features]).amin(1).argmax()))
    assert picks == furthest(points[0, :10], 3) + [10 + i for i in by_features + furthest(points[0, 10:], 4)]
