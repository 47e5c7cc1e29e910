from dataclasses import replace

from rnnbench.report.answer import answers
from rnnbench.results import Entrant, Role
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import LayerShare, ModelRecord
from support.sample_runs import ENTRANTS, case, run_of, timed, untimed

SHARES = (LayerShare("a", "float32", 1, 0.1), LayerShare("b", "float32", 3, 0.3))
WHOLE = ModelRecord("m.onnx", ("a", "b", "unreached"), 1.0, 1, "x [1, 5]", False, SHARES)
BARE = ModelRecord("m.pt", ("a", "b"))


def times(**by_name):
    return [
        timed(name.replace("_", "-"), token, seconds)
        for name, own in by_name.items()
        for token, seconds in zip("ab", own, strict=True)
    ]


def answer(model, *measurements, **fields):
    (said,) = answers(run_of(*measurements, models=(model,), **fields))
    return said.replace("\N{MULTIPLICATION SIGN}", "x")


def test_the_share_bounds_the_gain_and_calls_weigh_the_layers():
    # 0.1 becomes 0.2 and 0.3 becomes 0.075. By a plain sum, torch would be the fastest.
    assert answer(WHOLE, *times(native=(8, 1), onnxruntime=(4, 4), torch=(3, 3))) == (
        "m.onnx: The recurrent layers take 40% of its 1.00 s in ONNX Runtime on x [1, 5], so no "
        "kernel can make the whole more than about 1.67x as fast. On those layers, native is the "
        "fastest: 1.45x (0.50x to 4.00x) as fast as onnxruntime, which would make the whole about "
        "1.14x as fast."
    )


def test_a_guess_is_called_one_and_nothing_is_gained_by_staying():
    model = replace(WHOLE, guessed=True, untimed_seconds=0.7)
    said = answer(model, *times(native=(2, 2), onnxruntime=(1, 1)))
    assert "nearly all of its 1.00 s in ONNX Runtime on guessed inputs (x [1, 5])." in said
    assert said.endswith("onnxruntime is the fastest.")


def test_a_quantised_model_gains_over_the_runtimes_int8():
    model = replace(WHOLE, layers=(LayerShare("a", "int8", 1, 0.5),))
    in_int8 = timed("onnxruntime", "a", 1, precision="int8")
    said = answer(model, timed("native", "a", 2), timed("onnxruntime", "a", 4), in_int8)
    assert "2.00x as fast as onnxruntime, which would make the whole about 0.67x as fast" in said


def test_converted_and_frozen_stand_beside_torch_nn():
    guests = [Entrant(name, Role.GUEST, "cpu") for name in ("torch-converted", "torch-frozen")]
    own = times(native=(1, 1), torch=(6, 6), torch_converted=(3, 12), torch_frozen=(2, 2))
    assert answer(BARE, *own, entrants=(*ENTRANTS, *guests)) == (
        "m.pt: After convert, the recurrent layers are 1.00x (0.50x to 2.00x) as fast as "
        "torch.nn's, and frozen 3.00x. On them, native is the fastest: 6.00x as fast as torch."
    )


def test_a_lead_within_the_noise_is_no_win():
    noisy = [timed("native", token, 1, samples=((0.5,), (1.2,))) for token in "ab"]
    assert "native came first, but not clearly ahead of torch" in answer(
        BARE, *noisy, *times(torch=(1, 1))
    )


def test_what_is_wrong_cannot_win_in_silence():
    wrong = [timed("native", "a", 1), untimed("native", "b", Outcome.WRONG)]
    failures = (case("torch", "lstm-t1n1i2h2", Outcome.WRONG),)
    assert answer(BARE, *wrong, *times(torch=(5, 5)), conformance=failures) == (
        "m.pt: Only torch has a time on the recurrent layers; but it fails 1 case. "
        "On its layers, native failed."
    )
    assert "No implementation was right and timed on all" in answer(BARE, *wrong)


def test_an_interrupted_run_has_no_answer():
    assert not answers(run_of(*times(native=(1, 1)), models=(BARE,), partial=True))
