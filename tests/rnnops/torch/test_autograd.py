"""The layers inside autograd: what is saved, when it is freed, and what is refused."""

import gc
import weakref

import pytest

pytest.importorskip("torch")

import torch
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

import rnnops
from rnnops.driver import Stack
from rnnops.reference import REFERENCE
from support.torch_devices import on_each_device
from support.torch_layers import assert_close, make, twin_of


def sample(device="cpu"):
    return torch.randn(4, 2, 5).to(device).requires_grad_()


class Watched:
    """The reference, noting its calls and which of its pullbacks are still alive."""

    name = "watched"
    unsupported = staticmethod(REFERENCE.unsupported)

    def __init__(self):
        self.calls, self.tapes, self.threads = [], weakref.WeakSet(), None

    def prepare(self, rnn, precision, threads):
        self._kernel, self.threads = REFERENCE.prepare(rnn, precision, threads), threads
        return self

    def __call__(self, *arguments):
        self.calls.append("forward")
        return self._kernel(*arguments)

    def vjp(self, *arguments):
        self.calls.append("vjp")
        outputs, pullback = self._kernel.vjp(*arguments)
        self.tapes.add(pullback)
        return outputs, pullback


@pytest.fixture
def watched():
    gc.disable()  # memory must not wait for the cycle collector
    yield Watched()
    gc.enable()


def test_nothing_is_recorded_when_no_gradient_is_needed(watched):
    layer = make("LSTM", "cpu", impl=watched)
    with torch.no_grad():
        layer(sample())
    with torch.inference_mode():
        layer(sample())
    assert not layer.requires_grad_(False)(sample().detach())[0].requires_grad
    assert watched.calls == ["forward"] * 3
    assert watched.threads == torch.get_num_threads()


def test_the_tape_goes_when_autograd_frees_its_own(watched):
    layer = make("LSTM", "cpu", impl=watched)
    loss = layer(sample())[0].sum()
    loss.backward(retain_graph=True)
    assert len(watched.tapes) == 1
    loss.backward()
    assert (len(watched.tapes), watched.calls) == (0, ["vjp"])
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    layer(sample())
    assert not watched.tapes


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_keeps_no_tape_and_the_same_dropout(reentrant, watched):
    layer, x = make("GRU", "cpu", num_layers=2, dropout=0.5, impl=watched), sample()
    torch.manual_seed(1)
    expected = torch.autograd.grad(layer(x)[0].sum(), [x, *layer.parameters()])
    torch.manual_seed(1)
    y = checkpoint(lambda x: layer(x)[0], x, use_reentrant=reentrant)
    assert not watched.tapes
    y.sum().backward()
    assert_close([x.grad, *(each.grad for each in layer.parameters())], expected, 0)


@on_each_device
@pytest.mark.parametrize("used", ["y", "h", "c"])
def test_gradients_accumulate_from_any_one_output(used, device):
    layer, x = make("LSTM", device), sample()
    twin = twin_of(layer)
    for module, given in [(layer, x.to(device)), (twin, x.double())] * 2:
        y, (h, c) = module(given.detach())
        {"y": y, "h": h, "c": c}[used].sum().backward()
    assert_close([p.grad for p in layer.parameters()], [p.grad for p in twin.parameters()])


@on_each_device
def test_two_graphs_of_one_layer_do_not_disturb_each_other(device):
    layer, x = make("GRU", device), sample()

    def gradients(module, x):
        first, h = module(x)
        second, _ = module(x * 2, h)
        return torch.autograd.grad((first * second).sum(), list(module.parameters()))

    assert_close(gradients(layer, x.to(device)), gradients(twin_of(layer), x.double()))


@on_each_device
@pytest.mark.parametrize("changed", ["x", "h0", "weight"])
def test_a_change_to_what_the_backward_pass_reads_is_refused(changed, device):
    layer, x, h0 = make("GRU", device), sample(device), torch.ones(1, 2, 8, device=device)
    _, h = layer(x, h0)
    with torch.no_grad():
        {"x": x, "h0": h0, "weight": layer.weight_hh_l0}[changed].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        h.sum().backward()


@on_each_device
def test_the_outputs_may_be_changed_in_place(device):
    layer, x = make("LSTM", device), sample(device)
    expected = torch.autograd.grad(layer(x)[0].sum(), x)
    y, (h, c) = layer(x)
    h.zero_(), c.zero_()
    assert_close(torch.autograd.grad(y.add_(1).sum(), x), expected, 0)


def test_a_kernel_that_may_read_a_changed_y_makes_its_tape_again(watched):
    layer, x = make("RNN", "cpu", impl=watched), sample()
    expected = torch.autograd.grad(layer(x)[0].relu().sum(), x)
    assert_close(torch.autograd.grad(layer(x)[0].relu_().sum(), x), expected, 0)
    assert watched.calls == ["vjp"] * 3


@on_each_device
@pytest.mark.parametrize("threads", [1, 2])
def test_no_dx_is_computed_that_nobody_asked_for(threads, device, monkeypatch):
    layer = make("LSTM", device, num_layers=2, bidirectional=True, threads=threads)
    x, made, vjp = torch.randn(30, 40, 5, device=device), [], Stack.vjp

    def noting(*arguments, **keywords):
        outputs, pullback = vjp(*arguments, **keywords)
        return outputs, lambda *upstream: made.append(pullback(*upstream)) or made[-1]

    def gradients(x):
        packed = pack_padded_sequence(x, torch.arange(40, 0, -1).clamp(max=30))
        return torch.autograd.grad(layer(packed)[0].data.sum(), list(layer.parameters()))

    monkeypatch.setattr(Stack, "vjp", noting)
    assert_close(gradients(x), gradients(x.clone().requires_grad_()), 0)
    assert [each.x is None for each in made] == [True, False]


@pytest.mark.parametrize("impl", ["native", "reference"])
def test_a_kernel_is_kept_only_if_it_can_reload_its_weights(impl, monkeypatch):
    found, prepared = rnnops.registry.find(impl), []

    class Counting:
        name, unsupported = "counting", staticmethod(found.unsupported)

        def prepare(self, *arguments):
            prepared.append(found.prepare(*arguments))
            unrelated = lambda _: pytest.fail("a method for another purpose was called")  # noqa: E731
            monkeypatch.setattr(type(prepared[-1]), "reload", unrelated, raising=False)
            return prepared[-1]

    layer, x = rnnops.torch.GRU(3, 4, impl=Counting()), torch.ones(2, 1, 3)
    with torch.no_grad():
        before = layer(x)[0]
        layer.weight_ih_l0.mul_(2)
        assert not torch.allclose(layer(x)[0], before)
    assert len(prepared) == {"native": 1, "reference": 2}[impl]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torch_compile_runs_the_layer_between_its_graphs():
    layer, x = make("LSTM", "cpu"), sample()

    def step(x):
        return torch.autograd.grad(layer(x.sin())[0].cos().sum(), x)

    assert_close(torch.compile(step, backend="eager")(x), step(x), 0)
