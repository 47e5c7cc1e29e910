"""Comparing a layer of rnnops.torch with torch.nn's, which runs on the CPU in float64."""

import torch
from torch.nn.utils.rnn import PackedSequence

import rnnops.torch


def make(kind, device, **options):
    """With an impl, so that no call is handed to torch.nn and then compared with itself."""
    options.setdefault("impl", "cuda" if device == "cuda" else "native")
    torch.manual_seed(0)
    return getattr(rnnops.torch, kind)(5, 8, **options).to(device)


def twin_of(layer):
    names = ["num_layers", "bias", "batch_first", "bidirectional"]
    kind = layer.mode.partition("_")[0]
    names += {"LSTM": ["proj_size"], "RNN": ["nonlinearity"], "GRU": []}[kind]
    options = {name: getattr(layer, name) for name in names}
    twin = getattr(torch.nn, kind)(layer.input_size, layer.hidden_size, **options).double()
    twin.load_state_dict(layer.state_dict())
    return twin


def flat(results):
    y, states = results
    y = y.data if isinstance(y, PackedSequence) else y
    return [y, *states] if isinstance(states, tuple) else [y, states]


def assert_close(got, expected, tolerance=2e-5):
    for ours, theirs in zip(got, expected, strict=True):
        torch.testing.assert_close(
            ours.detach().cpu().double(),
            theirs.detach().cpu().double(),
            rtol=tolerance,
            atol=tolerance,
        )


def assert_like_torch(layer, x, states=(), wrap=lambda x: x, tolerance=2e-5):
    """Outputs with and without a graph, and the gradients of everything from every output."""

    def results_of(module):
        like = next(module.parameters())
        leaves = [each.detach().to(like).requires_grad_() for each in (x, *states)]
        hx = tuple(leaves[1:]) if len(states) == 2 else (leaves[1] if states else None)
        with torch.no_grad():
            plain = flat(module(wrap(leaves[0]), hx))
        outputs = flat(module(wrap(leaves[0]), hx))
        assert all((y.dtype, y.device) == (like.dtype, like.device) for y in plain + outputs)
        generator = torch.Generator().manual_seed(1)
        upstream = [torch.randn(y.shape, generator=generator).to(y) for y in outputs]
        gradients = torch.autograd.grad(outputs, [*leaves, *module.parameters()], upstream)
        return [*plain, *outputs, *gradients]

    assert_close(results_of(layer), results_of(twin_of(layer)), tolerance)
