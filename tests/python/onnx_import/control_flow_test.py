"""If, Loop, Scan, functions and sequences."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from onnx_import.support import DEVICES, assert_same, f32, onnx_runtime, parse, prepare, run
from tilestep import _core

on_both = pytest.mark.parametrize("device", DEVICES)


def listing(model):
    return str(_core.import_onnx(_core.OnnxModel.parse(model.SerializeToString())).program)


def assert_runs_as_onnx_runtime(model, device, **feeds):
    assert_same(prepare(model, device).run(feeds), onnx_runtime(model, feeds))


@on_both
def test_if_branches_at_run_time_on_captured_values(device):
    model = parse("""g (bool c, float[2] a, float[2] b) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = Neg(a) },
                   else_branch = e () => (float[2] r) { r = Sub(b, a) }> }""")
    assert " if" in listing(model)
    prepared = prepare(model, device)
    for condition, expected in [(True, [-1, -2]), (False, [9, 18])]:
        assert_array_equal(prepared.run([np.array(condition), f32([1, 2]), f32([10, 20])])[0], expected)


@on_both
def test_if_on_a_shape_imports_only_the_branch_that_is_taken(device):
    model = parse("""g (float[N] x) => (float y) <int64 one = {1}> {
        n = Size(x) c = Equal(n, one)
        y = If(c) <then_branch = t () => (float r) <int64[1] first = {0}> { r = Squeeze(x, first) },
                   else_branch = e () => (float r) { r = ReduceSum<keepdims=0>(x) }> }""")
    assert [run(model, f32(x), device=device)[0] for x in ([5], [1, 2])] == [5, 3]


def test_branches_of_two_shapes_that_an_array_decides_run_only_on_the_interpreter():
    model = parse("""g (bool[2] all, float[2] x) => (float[N] y) { c = ReduceMin(all)
        [choice] y = If(c) <then_branch = t () => (float[2] r) { r = Neg(x) },
                            else_branch = e () => (float[4] r) { r = Concat<axis=0>(x, x) }> }""")
    prepared = prepare(model)
    assert [prepared.run([np.array([c, c]), f32([1, 2])])[0].tolist() for c in (True, False)] == [
        [-1, -2],
        [1, 2, 1, 2],
    ]
    with pytest.raises(_core.Error, match="If 'choice'"):
        run(model, np.array([True, True]), f32([1, 2]), device="IPU")


def test_branches_of_two_shapes_need_the_conditions_value():
    model = parse("""g (bool c, float[2] x) => (float[N] y) {
        y = If(c) <then_branch = t () => (float[2] x) {}, else_branch = e () => (float[1] r) { r = ReduceSum(x) }> }""")
    with pytest.raises(_core.Error, match=r"(?s)inputs that are given.*cannot be decided at run time"):
        listing(model)


@on_both
@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_counted_loop_stays_a_loop(device, trips):
    model = parse(f"""g (float[2] x, float[2] w) => (float[2] y, float[N, 2] all)
                      <int64 n = {{{trips}}}, bool go = {{1}}> {{
        y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t, float[2] u) {{
            d = Identity(c) f = Cast<to=1>(i) p = Mul(s, w) t = Add(p, f) u = Neg(t) }}> }}""")
    assert " loop" in listing(model)
    assert_runs_as_onnx_runtime(model, device, x=f32([1, 2]), w=f32([2, -1]))


DOUBLING = """g (float x) => (float y) <int64 n = {%d}, float limit = {100}> {
    go = Less(x, limit)
    [doubling] y = Loop(n, go, x) <body = b (int64 i, bool c, float s) => (bool d, float t) {
        t = Add(s, s) d = Less(t, limit) }> }"""


@on_both
def test_a_bounded_loop_can_stop_early(device):
    prepared = prepare(parse(DOUBLING % 6), device)
    assert [prepared.run([f32(x)])[0] for x in (1, 30, 500)] == [64, 120, 500]


@on_both
def test_an_unbounded_loop_is_specialised_to_the_scalar_that_ends_it(device):
    prepared = prepare(parse(DOUBLING % (2**63 - 1)), device)
    assert [prepared.run([f32(x)])[0] for x in (1, 30)] == [128, 120]


@on_both
def test_a_loop_whose_state_grows_is_unrolled(device):
    model = parse("""g (float[1] x) => (float[N] y) <int64 n = {3}> {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[N] s) => (bool d, float[M] t) {
            d = Identity(c) m = Neg(s) t = Concat<axis=0>(s, m) }> }""")
    assert_array_equal(run(model, f32([1]), device=device)[0], [1, -1, -1, 1, -1, 1, 1, -1])


@on_both
def test_nested_graphs_see_every_enclosing_scope(device):
    model = parse("""g (float[4] x, int64[2] shape) => (float y) <int64 n = {3}, float zero = {0}, int64 one = {1}> {
        y = Loop(n, , zero) <body = b (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity(c) odd = Equal(i, one)
            v = If(odd) <then_branch = t () => (float r) { m = Reshape(x, shape) r = Det(m) },
                         else_branch = e () => (float r) { r = Gather(x, i) }>
            t = Add(s, v) }> }""")
    assert run(model, f32([4, 2, 1, 3]), np.array([2, 2]), device=device)[0] == 4 + 10 + 1


@on_both
def test_random_ops_draw_afresh_on_each_trip(device):
    model = parse("""g () => (float[3, 4] all) <int64 n = {3}> {
        all = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[4] r) {
            d = Identity(c) r = RandomUniform<shape=[4]>() }> }""")
    assert np.unique(run(model, device=device)[0]).size == 12


@on_both
def test_scan_follows_its_axes_and_directions(device):
    model = parse("""g (float[2] s, float[2, 3] a, float[3, 2] b) => (float[2] y, float[2, 3] all) {
        y, all = Scan(s, a, b) <num_scan_inputs=2, scan_input_axes=[-1, 0], scan_input_directions=[0, 1],
                                scan_output_axes=[1], scan_output_directions=[1],
            body = b (float[2] p, float[2] u, float[2] v) => (float[2] q, float[2] r) {
                m = Mul(p, u) q = Add(m, v) r = Neg(q) }> }""")
    a = f32(np.arange(6))
    assert " loop" in listing(model)
    assert_runs_as_onnx_runtime(model, device, s=f32([1, 2]), a=a.reshape(2, 3), b=a.reshape(3, 2))


@on_both
def test_scan_in_opset_8_stops_at_each_entrys_length(device):
    text = """g (int64[2] n, float[2] s, float[2, 3] x) => (float[2] y, float[2, 3] all) {
        y, all = Scan(n, s, x) <num_scan_inputs=1, body = b (float p, float u) => (float q, float r) {
            q = Add(p, u) r = Identity(q) }> }"""
    y, sums = run(parse(text, opset=8), np.array([3, 1]), f32([0, 10]), f32([[1, 2, 3], [4, 5, 6]]), device=device)
    assert (y.tolist(), sums.tolist()) == ([6, 14], [[1, 3, 6], [14, 0, 0]])


@on_both
def test_functions_take_attributes_defaults_and_omitted_inputs(device):
    model = parse("""g (float[2] x) => (float[2] y, float[2] z) <float top = {1}> {
            y = local.Outer<slope=0.25>(x) z = local.Inner(x, top) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer<slope>(x) => (y) { y = local.Inner<a: float = @slope>(x) }
        <domain: "local", opset_import: ["": 18]>
        Inner<a: float = 0.5>(x, most) => (y) { t = LeakyRelu<alpha: float = @a>(x) y = Clip(t, , most) }""")
    assert [y.tolist() for y in run(model, f32([-4, 4]), device=device)] == [[-1, 4], [-2, 1]]


def test_a_function_that_calls_itself_is_refused():
    model = parse("""g (float x) => (float y) { y = local.F(x) }
        <domain: "local", opset_import: ["local": 1]> F(x) => (y) { y = local.F(x) }""")
    with pytest.raises(_core.Error, match="nested more than 32 deep"):
        run(model, f32(1))


@on_both
def test_sequences_inside_a_model(device):
    text = """g (float[5, 2] x) => (float[N, 2] y, float[1, 2] last, int64 n, float[2, 5] columns)
              <int64 two = {2}, int64 back = {-1}, int64 front = {0}> {
        pieces = SplitToSequence(x, two)
        last = SequenceAt(pieces, back)
        fewer = SequenceErase(pieces, front)
        more = SequenceInsert(fewer, x, back)
        negated = SequenceMap(more) <body = b (float[K, 2] p) => (float[K, 2] q) { q = Neg(p) }>
        y = ConcatFromSequence<axis=0>(negated)
        n = SequenceLength(more)
        rows = SplitToSequence<keepdims=0>(x)
        columns = ConcatFromSequence<axis=1, new_axis=1>(rows) }"""
    assert_runs_as_onnx_runtime(parse(text), device, x=f32(np.arange(10)).reshape(5, 2))
