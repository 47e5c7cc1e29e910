import pytest

from rnnbench.peers import resolve
from rnnbench.problems.sweep import sweep_tokens
from rnnbench.problems.workloads import parse, suite


def test_a_seed_names_its_shapes():
    assert sweep_tokens(3) == sweep_tokens(3)
    assert not {*sweep_tokens(3)} & {*sweep_tokens(4)}


@pytest.mark.parametrize("seed", range(5))
def test_any_seed_covers_the_ranges_with_tokens_that_replay(seed):
    workloads = suite("sweep", seed)
    assert len(workloads) == 60
    assert all(parse(each.token).shape == each.shape for each in workloads)
    hidden = sorted(each.shape.hidden for each in workloads)
    assert 8 <= hidden[0] < 10 < 1800 < hidden[-1] <= 2048
    assert any(each % 2 for each in hidden)
    assert 300 < max(each.steps for each in workloads) <= 1000
    assert 100 < max(each.batch for each in workloads) <= 256
    assert max(each.operations(seed) for each in workloads) <= 1.5e9


def test_every_option_turns_up_and_some_peer_claims_each_shape():
    workloads = [each for seed in range(5) for each in suite("sweep", seed)]
    text = " ".join(each.token for each in workloads)
    for word in ("l3", "bi", "rev", "nobias", "peep", "proj", "clip", "coupled", "before", "act."):
        assert f"-{word}" in text
    peers = [resolve("onnxruntime"), resolve("torch")]
    for rnn in (each.rnn(0) for each in workloads if each.shape.hidden < 100):
        assert not all(peer.unsupported(rnn, "float32") for peer in peers)
