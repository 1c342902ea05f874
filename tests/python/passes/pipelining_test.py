"""Random stacks, cut into random stages, against plain training and against a NumPy model of the schedule."""

import dataclasses

import numpy as np
import pytest

import popart
from passes.harness import Stack, activations, backward, batch_gradients, pipelined, random_data
from popart_support import parallel

RATE = 0.05
Recomputation = popart.RecomputationType


def backend_for(seed):
    return "emu" if seed % 3 == 0 else "interp"


@pytest.mark.parametrize("seed", range(24))
def test_accumulating_pipelines_reach_the_weights_of_plain_training(seed):
    rng = np.random.default_rng(seed)
    stack = Stack.random(rng, rng.integers(2, 5))
    accumulation, replicas = 2 * stack.stages[-1] + int(rng.integers(1, 4)), int(rng.integers(1, 4))
    runs, optimizer = random_data(rng, 2, 2, accumulation, replicas), popart.ConstSGD(RATE / accumulation)
    recomputation = [Recomputation.NoRecompute, Recomputation.Standard, Recomputation.Pipeline][rng.integers(3)]
    options = pipelined(recomputation, accumulation=accumulation, replicas=replicas, explicit=bool(rng.integers(2)))
    losses, weights = stack.train(runs, options, optimizer, backend_for(seed))

    on_one_ipu = runs.reshape(2, 2, accumulation * replicas, 1, *runs.shape[4:])
    plain_losses, plain_weights = stack.train(on_one_ipu, parallel(accumulation * replicas), optimizer)
    np.testing.assert_allclose(losses.ravel(), plain_losses.ravel(), atol=1e-4)
    np.testing.assert_allclose(weights, plain_weights, atol=1e-5)

    expected = np.array(stack.weights)
    for batch in np.concatenate(runs):
        expected = expected - RATE / accumulation * batch_gradients(batch, expected)
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def stale_run(stack, weights, run, recompute):
    """Stage s of L runs micro-batch m forward on the weights of 2(L - s) updates ago, and backward on the newest."""
    last, stages = stack.stages[-1], np.array(stack.stages)
    history, losses = [weights], []
    for m, (replicas,) in enumerate(run):
        newest, total = history[m], np.zeros_like(weights)
        for x, target in replicas:
            seen = []
            for stage in range(last + 1):
                seen.append(activations(x, history[max(0, m - 2 * (last - stage))][stages == stage]))
                x = seen[-1][-1]
            losses.append(np.sum(x * target))
            gradient = target
            for stage in reversed(range(last + 1)):
                own = newest[stages == stage]
                values = activations(seen[stage][0], own) if recompute else seen[stage]
                gradients, gradient = backward(values, own, gradient)
                total[stages == stage] += gradients
        history.append(newest - RATE * total)
    return losses, history[-1]


@pytest.mark.parametrize("seed", range(24))
def test_without_accumulation_every_micro_batch_sees_the_stale_weights_of_the_schedule(seed):
    rng = np.random.default_rng(seed)
    stack = Stack.random(rng, rng.integers(2, 5))
    replicas, recompute, explicit = int(rng.integers(1, 3)), bool(rng.integers(2)), bool(rng.integers(2))
    runs = random_data(rng, 2, 2 * stack.stages[-1] + rng.integers(1, 5), 1, replicas)
    recomputation = Recomputation.Pipeline if recompute else Recomputation.NoRecompute
    options = pipelined(recomputation, replicas=replicas, explicit=explicit)
    losses, weights = stack.train(runs, options, popart.ConstSGD(RATE), backend_for(seed))

    expected = np.array(stack.weights, np.float64)
    for run, found in zip(runs, losses, strict=True):
        expected_losses, expected = stale_run(stack, expected, run, recompute)
        np.testing.assert_allclose(found.ravel(), expected_losses, atol=1e-4)
    np.testing.assert_allclose(weights, expected, atol=1e-4)


@pytest.mark.parametrize("backend", ["interp", "emu"])
def test_recomputed_dropout_repeats_its_mask(backend):
    rng = np.random.default_rng(0)
    stack = dataclasses.replace(Stack.random(rng, 3), dropout=True)
    runs, optimizer = random_data(rng, 1, 2, 5, 2), popart.ConstSGD(RATE)
    kept = stack.train(runs, parallel(5, 2), optimizer, backend)
    for options in (
        parallel(5, 2, autoRecomputation=Recomputation.RecomputeAll),
        pipelined(Recomputation.Pipeline, accumulation=5, replicas=2),
    ):
        np.testing.assert_equal(stack.train(runs, options, optimizer, backend), kept)
    undropped = dataclasses.replace(stack, dropout=False).train(runs, parallel(5, 2), optimizer, backend)
    assert not np.allclose(kept[1], undropped[1])


@pytest.mark.parametrize("backend", ["interp", "emu"])
def test_momentum_is_clipped_by_its_norm_over_all_ipus(backend):
    rng = np.random.default_rng(1)
    stack, runs = Stack.random(rng, 3), random_data(rng, 1, 4, 5, 2)
    values = {"defaultLearningRate": (RATE, False), "defaultMomentum": (0.7, False)}
    options = pipelined(accumulation=5, replicas=2)
    options.accumulateOuterFragmentSettings.schedule = popart.AccumulateOuterFragmentSchedule.Scheduler
    _, trained = stack.train(runs, options, popart.SGD(values, [popart.ClipNormSettings.clipAllWeights(2)]), backend)

    weights, velocity = np.array(stack.weights), 0
    for batch in runs[0]:
        velocity = 0.7 * velocity + batch_gradients(batch, weights)
        assert np.linalg.norm(velocity) > 2
        weights = weights - RATE * velocity * 2 / np.linalg.norm(velocity)
    np.testing.assert_allclose(trained, weights, atol=1e-5)


@pytest.mark.parametrize("strategy", ["OverlapInnerLoop", "OverlapLoops"])
@pytest.mark.parametrize("pipelining", [False, True])
@pytest.mark.parametrize(
    ("batches", "accumulation"), [(1, 1), (2, 1), (3, 1), (17, 1), (1, 2), (2, 3), (3, 2), (17, 3), (2, 17)]
)
def test_overlap_changes_no_bit(strategy, pipelining, batches, accumulation):
    rng = np.random.default_rng(batches)
    depth = accumulation if accumulation > 1 else batches
    stack = Stack.random(rng, 2 if depth >= 3 else 1, ipus=2)
    runs, optimizer = random_data(rng, 2, batches, accumulation, 2), popart.ConstSGD(RATE)
    options = pipelined(accumulation=accumulation, replicas=2, explicit=True, numIOTiles=32)
    options.enablePipelining = pipelining

    def train(name):
        overlapped = dataclasses.replace(stack, exchange=(popart.TileSet.IO, getattr(popart.ExchangeStrategy, name)))
        return overlapped.train(runs, options, optimizer, "emu", tiles=36)

    losses, weights = train(strategy)
    np.testing.assert_equal((losses, weights), train("JustInTime"))
    assert not np.allclose(weights, stack.weights, atol=1e-2)
