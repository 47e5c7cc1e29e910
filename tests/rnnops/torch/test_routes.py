"""Which calls pack the weights, which read them where they lie, and which go to torch.nn."""

import pytest

pytest.importorskip("torch")

import torch
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_sequence

import rnnops
from rnnops.cpu import layer
from rnnops.cpu.layer import Source
from support.torch_layers import assert_close, flat, make, twin_of


@pytest.fixture
def packings(monkeypatch):
    """The number of times that weights were copied into the kernels' layout."""
    made, packer = [], Source.packer

    def noting(*arguments, unpacked=False):
        pack = packer(*arguments, unpacked=unpacked)
        return pack if unpacked else lambda *arrays: made.append(1) or pack(*arrays)

    monkeypatch.setattr(Source, "packer", noting)
    return made


@pytest.fixture
def handed(monkeypatch):
    """The calls that torch.nn got."""
    calls = []
    for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.GRUCell):
        monkeypatch.setattr(
            kind, "forward", lambda *given, run=kind.forward: calls.append(1) or run(*given)
        )
    return calls


@torch.no_grad()
def test_only_a_call_that_repays_it_packs(packings):
    gru = rnnops.torch.GRU(64, 64, impl="native")
    step, ragged = torch.randn(1, 1, 64), pack_sequence([torch.randn(2, 64)])
    first = gru(step)[0]
    packings.clear()
    assert torch.equal(gru(step)[0], first)
    gru(ragged)
    gru(torch._neg_view(step))  # which goes the long way
    assert not packings
    gru(torch.randn(10, 10, 64))
    assert packings == [1]


@pytest.mark.parametrize("precision", [None, "int8", "int16"])
def test_a_frozen_layer_packs_once(precision, packings):
    torch.manual_seed(0)
    stock = torch.nn.LSTM(5, 8)
    calls = [torch.randn(1, 1, 5), torch.randn(9, 7, 5), pack_sequence([torch.randn(9, 5)])] * 2
    expected = [stock(each)[1][0] for each in calls]
    lstm = rnnops.torch.convert(stock, precision=precision, frozen=True)
    with torch.inference_mode():
        assert_close([lstm(each)[1][0] for each in calls], expected, 2e-2 if precision else 2e-5)
    assert packings == [1]


def test_a_frozen_layer_whose_weights_cannot_be_watched_reads_them_anew():
    normed = parametrizations.weight_norm(make("GRU", "cpu", frozen=True), "weight_hh_l0")
    with torch.inference_mode():
        unversioned, x = make("GRU", "cpu", frozen=True), torch.randn(3, 2, 5)
        for gru in (normed, unversioned):
            before = gru(x)[0]
            gru.weight_ih_l0[0, 1] += 1
            assert not torch.equal(gru(x)[0], before)


@torch.no_grad()
def test_an_option_that_is_set_later_counts():
    cell, x = make("RNNCell", "cpu", frozen=True), torch.randn(4, 5)
    squashed = cell(x)
    cell.nonlinearity = "relu"
    assert_close([cell(x).tanh()], [squashed.relu()])
    gru, x = make("GRU", "cpu"), torch.randn(3, 3, 5)
    y = gru(x)[0]
    gru.batch_first = True
    assert_close([gru(x.transpose(0, 1))[0].transpose(0, 1)], [y], 0)


@pytest.mark.parametrize(
    ("kind", "shape", "grad", "is_handed"),
    [
        ("GRU", (1, 1, 5), False, False),
        ("GRU", (1, 50, 5), True, True),
        ("GRU", (20, 1, 5), True, False),
        ("LSTM", (1, 1, 5), True, True),
        ("GRUCell", (2, 5), False, False),
        ("GRUCell", (2, 5), True, True),
    ],
)
def test_torch_nn_gets_only_what_it_does_faster(kind, shape, grad, is_handed, handed):
    with torch.set_grad_enabled(grad):
        make(kind, "cpu")(torch.ones(shape))
        assert not handed  # with an impl
        make(kind, "cpu", impl=None)(torch.ones(shape))
    assert bool(handed) == is_handed


def test_a_wide_layer_goes_where_less_is_computed(handed):
    x = torch.ones(20, 1, 5, requires_grad=True)
    rnnops.torch.LSTM(5, 128)(x[:1])
    rnnops.torch.GRU(5, 128)(x)
    assert not handed
    rnnops.torch.GRU(5, 128).requires_grad_(False)(x)
    assert handed


def test_a_handed_call_uses_the_weights_it_is_given(handed):
    gru, x = make("GRU", "cpu", impl=None), torch.randn(1, 2, 5)
    other = torch.nn.GRU(5, 8)
    given = torch.func.functional_call(gru, dict(other.named_parameters()), x)
    assert handed
    assert_close(flat(given), flat(other(x)), 0)
    assert_close(flat(gru(x)), flat(twin_of(gru)(x.double())))


@pytest.mark.parametrize("inputs", [1, 7, 16, 37])
@pytest.mark.parametrize(
    ("cell", "hidden", "options"),
    [
        (rnnops.LSTMCell(), 21, {"proj_size": 17, "peepholes": True, "bidirectional": True}),
        (rnnops.GRUCell(), 100, {"num_layers": 2, "bias": False}),
        (rnnops.GRUCell(reset_after=False), 35, {}),
        (rnnops.SLSTMCell(), 36, {"heads": 2}),
    ],
)
@torch.no_grad()
def test_unpacked_weights_give_the_references_results_for_any_threads(
    cell, hidden, options, inputs, monkeypatch
):
    monkeypatch.setattr(layer, "repays_packing", lambda *_: False)
    torch.manual_seed(0)
    rnn = rnnops.torch.Recurrent(cell, inputs, hidden, **options)
    for steps, batch in [(1, 1), (2, 2), (3, 7), (4, 29)]:
        x, found = torch.randn(steps, batch, inputs), []
        for rnn.impl, rnn.threads in [("native", 1), ("native", 2), ("reference", 1)]:
            found.append(flat(rnn(x)))
        assert_close(found[0], found[1], 0)
        assert_close(found[0], found[2])


@torch.no_grad()
def test_an_infinity_where_the_last_vector_overlaps_counts_once():
    rnn = rnnops.torch.RNN(17, 20, impl="native")
    x = torch.randn(1, 1, 17)
    x[0, 0, 15] = torch.inf
    assert torch.equal(rnn(x)[0], rnn.weight_ih_l0[:, 15].sign().expand(1, 1, 20))


@torch.no_grad()
@pytest.mark.parametrize("inputs", [1, 40])
def test_a_frozen_layer_sees_an_unrecorded_write_to_one_gate(inputs):
    torch.manual_seed(0)
    lstm, x = rnnops.torch.LSTM(inputs, 11, frozen=True), torch.randn(3, 2, inputs)
    for parameter in lstm.parameters():
        for gate in parameter.data.chunk(4):
            before = lstm(x)[0]
            gate += 0.1
            assert not torch.equal(lstm(x)[0], before)


@pytest.mark.parametrize("option", [{"impl": "nativ"}, {"precision": torch.int8}, {"threads": 0}])
def test_a_bad_option_is_refused_before_any_layer_is_converted(option):
    stock = torch.nn.GRU(5, 8)
    with pytest.raises(rnnops.InputError, match=f"{next(iter(option))} is "):
        rnnops.torch.convert(stock, **option)
    assert type(stock) is torch.nn.GRU
    with pytest.raises(rnnops.InputError):
        rnnops.torch.GRU(5, 8, **option)


def test_a_precision_that_only_infers_names_no_grad():
    gru = rnnops.torch.GRU(5, 8, precision="int8").eval()
    with pytest.raises(rnnops.UnsupportedError, match=r"under torch\.no_grad"):
        gru(torch.randn(3, 2, 5))
