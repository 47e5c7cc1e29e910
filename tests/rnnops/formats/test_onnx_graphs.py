"""Recurrent nodes in subgraphs and functions, and weights that are computed or stored outside."""

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from support.model_files import assert_survives_damage, refused
from support.specimens import ONNX, arguments, assert_all_close, assert_same_rnn, oracle

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

R = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 2, 2)).astype(np.float32)
STORED = {"R": R, "W0": np.array([[[0.1, -0.7, 0.3], [0.9, 0.2, -0.4]]], np.float32)}
NODE = "y = RNN <hidden_size = 2> (x, W, R)"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models/model.onnx"


def save(path, body, opset=18, functions="", steps="T"):
    """A model in ONNX's text form, from x to y, that stores R and W0."""
    imports = f'opset_import: ["" : {opset}, "own" : 1]'
    model = onnx.parser.parse_model(
        f"<ir_version: 9, {imports}> g (float[{steps}, N, 3] x) => (float[T, 1, N, 2] y)"
        f" {{ {body} }}" + functions.replace("FUNCTION", f'<domain: "own", {imports}>')
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in STORED.items())
    onnx.save(model, path)
    return model


def assert_agrees_with_onnx_runtime(path, rnn):
    x = arguments(rnn)["x"]
    (y,) = import_onnxruntime().InferenceSession(path).run(None, {"x": x})
    assert_all_close([oracle(rnn)(x).y], [y[:, 0]], 1e-5)


def ints(**lists):
    return "\n".join(f"{name} = Constant <value_ints = {each}> ()" for name, each in lists.items())


COMPUTED = {
    "identity": (18, "W = Identity (W0)"),
    "constant": (18, "W = Constant <value = float[1, 2, 3] {1, 0, -1, 0.5, 0.25, 2}> ()"),
    "slices": (
        18,
        ints(zero=[0], one=[1], back=[-1], far=[-(2**63) + 1], two=[2])
        + "a = Slice (W0, back, far, two, back) b = Slice (a, zero, one, one)"
        "c = Slice (a, one, two, one) W = Concat <axis = -2> (c, b)",
    ),
    "slices-by-attribute": (
        9,
        "a = Squeeze <axes = [0]> (W0) b = Slice <starts = [1], ends = [9], axes = [1]> (a)"
        "c, d = Split <axis = 1, split = [1, 2]> (a) e = Concat <axis = 1> (b, c)"
        "W = Unsqueeze <axes = [0]> (e)",
    ),
    "shapes": (
        18,
        ints(turned=[0, -1, 2], zero=[0])
        + "a = Reshape (W0, turned) b = Transpose <perm = [0, 2, 1]> (a) c = Flatten <axis = 2> (b)"
        "d = Unsqueeze (c, zero) e = Squeeze (d) s = Shape (W0) W = Reshape (e, s)",
    ),
    "split-and-gather": (
        18,
        ints(order=[1, -2])
        + "a, b = Split <axis = 2, num_outputs = 2> (W0) c = Concat <axis = 2> (b, a)"
        "W = Gather <axis = 1> (c, order)",
    ),
    "casts": (18, "a = Cast <to = 11> (W0) W = CastLike (a, R)"),
    "spread": (
        18,
        ints(row=[1, 1, 3], twice=[1, 2, 1])
        + "a = ConstantOfShape <value = float[1] {0.5}> (row) b = Tile (a, twice)"
        "k = Constant <value_floats = [1.0, 2.0, 3.0]> () c = Expand (k, twice)"
        "d = Sqrt (c) e = Sub (d, b) f = Neg (e) W = Add (W0, f)",
    ),
    "weight-norm": (
        17,
        "n = ReduceL2 <axes = [2]> (W0) a = Div (W0, n)"
        "gain = Constant <value_float = 0.7> () W = Mul (a, gain)",
    ),
}
IN_BRANCHES = """
    flag = Constant <value = bool {1}> ()
    W = Neg (W0)
    y = If (flag) <
        then_branch = a () => (float[T, 1, N, 2] p) {
            p = If (flag) <
                then_branch = b () => (float[T, 1, N, 2] q) { q = RNN <hidden_size = 2> (x, W, R) },
                else_branch = c () => (float[T, 1, N, 2] r) {
                    V = Identity (W0) r = RNN <hidden_size = 2> (x, V, R)
                }>
        },
        else_branch = d () => (float[T, 1, N, 2] s) {
            V = Add (W, W) s = RNN <hidden_size = 2> (x, V, R)
        }>
"""
FUNCTIONS = """
    FUNCTION Outer <way> (x, V, R) => (y) {
        W = Neg (V) y = own.Inner <way: string = @way> (x, W, R)
    }
    FUNCTION Inner <way, size: int = 2> (x, W, R, B) => (y) {
        y = RNN <hidden_size: int = @size, direction: string = @way> (x, W, R, B)
    }
"""
CALL = 'y = own.Outer <way = "reverse"> (x, W0, R)'


@pytest.mark.parametrize("name", COMPUTED)
def test_computed_weights_are_those_that_onnx_runtime_uses(name, path):
    opset, nodes = COMPUTED[name]
    save(path, f"{nodes} {NODE}", opset)
    assert_agrees_with_onnx_runtime(path, rnnops.load(path)["rnn"])


def test_each_branch_sees_its_own_names_and_the_outer_ones(path):
    save(path, IN_BRANCHES)
    layers = list(rnnops.load(path).values())
    assert_agrees_with_onnx_runtime(path, layers[0])
    found = [rnn.weights[0][0].weight_ih for rnn in layers]
    assert_all_close(found, [factor * STORED["W0"][0] for factor in (-1, 1, -2)], 0)


def test_a_function_gets_its_callers_weights_and_attributes(path):
    save(path, CALL, functions=FUNCTIONS)
    (rnn,) = rnnops.load(path).values()
    assert rnn.direction == "reverse"
    assert_agrees_with_onnx_runtime(path, rnn)


DOUBLING = " ".join(f"W{n + 1} = Concat <axis = 0> (W{n}, W{n})" for n in range(40))
LOOP = """y = Loop ("", "", R) <
    body = b (int64 i, bool c, float[] W0) => (float[] z) { z = RNN (x, W0, R) }>"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"W = DequantizeLinear (W0, R) {NODE}", "its DequantizeLinear node cannot be evaluated"),
        (f"W = RandomNormalLike (W0) {NODE}", "computed by a RandomNormalLike node"),
        (f"W = Mul (W0, x) {NODE}", "'x' is not stored in the file"),
        (LOOP, "'W0' is not stored in the file"),
        (f"W = Add (W0, R) {NODE}", "its Add node cannot be evaluated"),
        (f"V = Neg (W) W = Neg (V) {NODE}", "form a loop"),
        (f"{ints(s=[1, 2**20, 2**20])} W = ConstantOfShape (s) {NODE}", "far larger"),
        (f"{ints(s=[1, 2**20, 2**20])} W = Tile (W0, s) {NODE}", "far larger"),
        (f"{DOUBLING} W = Identity (W40) {NODE}", "far larger"),
    ],
    ids=lambda text: text[:20],
)
def test_weights_that_are_no_constants_are_refused(body, cause, path):
    save(path, body)
    with refused(path, cause):
        rnnops.load(path)


BATCH = ints(one=[1], two=[2]) + "s = Shape (x) n = Gather (s, one) t = Shape <end = 1> (x)"
STATE = 'y = RNN <hidden_size = 2> (x, W0, R, "", "", h)'
LEARNED = "learned = Constant <value = float[1, 1, 2] {0.5, -1}> ()"
STATES = {
    "tiled": f"{LEARNED} k = Concat <axis = 0> (one, n, one) h = Tile (learned, k) {STATE}",
    "filled": "k = Concat <axis = 0> (n, two) a = ConstantOfShape <value = float[1] {0.5}> (k)"
    f"first = Constant <value_ints = [0]> () h = Unsqueeze (a, first) {STATE}",
    "from-a-function": f"{LEARNED} k = Concat <axis = 0> (one, n, one) h = own.Spread (learned, k)"
    + STATE,
    "zeros-of-an-odd-shape": "m = Max (n, one) k = Concat <axis = 0> (one, m, two)"
    f"h = ConstantOfShape (k) {STATE}",
    "carried-by-a-loop": f"""{LEARNED} k = Concat <axis = 0> (one, n, one) g = Expand (learned, k)
        once = Constant <value_int = 1> () zero = Constant <value_ints = [0]> ()
        last, all = Loop (once, "", g) <
            body = b (int64 i, bool c, float[1, N, 2] h) =>
                (bool d, float[1, N, 2] l, float[T, 1, N, 2] z) {{
                d = Identity (c) z, l = RNN <hidden_size = 2> (x, W0, R, "", "", h)
            }}>
        y = Squeeze (all, zero)""",
    "whole-lengths": "a = Expand (t, n) l = Cast <to = 6> (a)"
    'y = RNN <hidden_size = 2> (x, W0, R, "", l)',
}


@pytest.mark.parametrize("name", STATES)
def test_a_stored_state_is_the_one_that_onnx_runtime_uses(name, path):
    spread = "FUNCTION Spread (a, k) => (b) { b = Expand (a, k) }"
    save(path, f"{BATCH} {STATES[name]}", functions=spread)
    assert_agrees_with_onnx_runtime(path, rnnops.load(path)["rnn"])


def test_a_stored_state_is_batch_first_with_the_node(path):
    node = STATE.replace("<", "<layout = 1, ")
    save(path, f"h = Constant <value = float[2, 1, 2] {{1, 2, 3, 4}}> () {node}")
    assert rnnops.load(path)["rnn"].h0.tolist() == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    "state", ["h = ReduceMean (x)", "i = ArgMax (x) h = Gather (R, i)", "h = RandomNormalLike (R)"]
)
def test_a_state_that_is_made_at_run_time_is_for_a_call_to_give(state, path):
    save(path, f"{state} {STATE}")
    assert not rnnops.load(path)["rnn"].initial_state


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ("h = Tanh (R)", "fixes its initial_h, but it is computed by a Tanh node"),
        ("f = Cast <to = 1> (t) h = Mul (R, f)", "changes with the input's size"),
        ("h = Identity (W0)", r"initial_h has shape \(1, 2, 3\)"),
    ],
)
def test_a_stored_state_that_cannot_be_read_is_refused(state, cause, path):
    save(path, f"{BATCH} {state} {STATE}")
    with refused(path, cause):
        rnnops.load(path)


def test_stored_lengths_must_leave_every_row_whole(path):
    body = 'l = Constant <value = int32[2] {5, 5}> () a = Neg (x) y = RNN (a, W0, R, "", l)'
    save(path, body, steps=5)
    assert list(rnnops.load(path)) == ["rnn"]
    for steps in (6, "T"):
        save(path, body, steps=steps)
        with refused(path, r"fixes its sequence_lens at \[5, 5\]"):
            rnnops.load(path)


STEP = "g = Sigmoid (p) k = Mul (g, h) a = Add (k, p) n = Tanh (a)"
SCAN = """last, all = Scan <num_scan_inputs = 1, body = b (float[] h, float[] v) =>
    (float[] n, float[] p) {{ p = MatMul ({}, R) {} }}> (R, x)"""


@pytest.mark.parametrize(
    ("other", "name", "cause"),
    [
        (SCAN.format("h", STEP), "scan", "a Scan whose state passes through a product"),
        ("z = own.AttnLSTM (x, W0, R)", "attnlstm", "its operator is own.AttnLSTM"),
        (f"h = Neg (R) p = MatMul (h, R) {STEP}", "tanh", "looks like a step of an LSTM or GRU"),
        ("z = GRU (x, x, x)", "gru", "'x' is not stored in the file"),
    ],
)
def test_a_layer_that_cannot_be_read_is_named_beside_the_others(other, name, cause, path):
    save(path, f"W = Identity (W0) {NODE} {other}")
    with pytest.warns(UserWarning, match=f"1 of its 2 .*layer '{name}': .*{cause}"):
        layers = rnnops.load(path)
    assert (list(layers), list(layers.unread)) == (["rnn"], [name])


def test_a_scan_that_only_sums_products_is_no_recurrent_layer(path):
    save(path, f"W = Identity (W0) {NODE} {SCAN.format('v', 'n = Add (h, p)')}")
    assert not rnnops.load(path).unread


def save_with_external_data(path, **entries):
    model = rnnops.to_onnx(ONNX["peepholes"])
    onnx.save(model, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path.with_name("data.bin")


def assert_loads_its_data(path):
    expected = ONNX["peepholes"]
    last = rnnops.RNN(expected.cell, expected.weights[1:], direction=expected.direction)
    assert_same_rnn(rnnops.load(path)["lstm_l1"], last)


def test_external_data(path):
    save_with_external_data(path)
    assert_loads_its_data(path)


def test_external_data_in_a_download_cache_of_links(path, tmp_path):
    for file in (save_with_external_data(path), path):
        (tmp_path / file.name).symlink_to(file.rename(file.with_suffix(".blob")))
    assert_loads_its_data(tmp_path / path.name)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_not_read(way, path, tmp_path):
    outside = tmp_path / "outside.bin"
    location = {"relative": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[way]
    outside.write_bytes(save_with_external_data(path, location=location).read_bytes())
    path.with_name("link.bin").symlink_to(outside)
    with refused(path, "outside the model's folder"):
        rnnops.load(path)


@pytest.mark.parametrize(
    ("entries", "contents", "cause"),
    [
        ({"location": "absent.bin"}, None, "'absent.bin': No such file"),
        ({}, bytes(100), "'data.bin': it is truncated"),
        ({}, b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ({"length": "4"}, None, "do not fit"),
        ({"offset": "-4"}, None, "do not fit"),
        ({"offset": "far"}, None, "damaged"),
    ],
)
def test_bad_external_data(entries, contents, cause, path):
    data = save_with_external_data(path, **entries)
    data.write_bytes(contents or data.read_bytes())
    with refused(path, cause):
        rnnops.load(path)


@pytest.mark.filterwarnings("ignore:.*recurrent layers cannot be read")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*COMPUTED, "tiled", "carried-by-a-loop", "branches", "functions", "external"]
)
def test_damaged_files_give_nothing_but_clear_errors(name, path):
    if name in COMPUTED:
        save(path, f"{COMPUTED[name][1]} {NODE}")
    elif name in STATES:
        save(path, f"{BATCH} {STATES[name]}")
    elif name == "external":
        save_with_external_data(path)
    else:
        save(path, IN_BRANCHES if name == "branches" else CALL, functions=FUNCTIONS)
    assert_survives_damage(path, lambda: rnnops.load(path), 250)
