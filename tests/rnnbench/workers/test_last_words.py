import pytest

from rnnbench.workers.last_words import last_words

FRAMES = "".join(f"  {number}: some::frame\n     at src/lib.rs:{number}\n" for number in range(400))


@pytest.mark.parametrize(
    "telling",
    [
        "thread 'main' panicked at src/gru.rs:12:5:\nindex out of bounds: the len is 3",
        "python: gru.c:40: step: Assertion `rows > 0' failed.",
        "terminate called after throwing an instance of 'std::length_error'\n  what():  too long",
        "panic: runtime error: index out of range [3] with length 3",
        "SUMMARY: AddressSanitizer: heap-buffer-overflow gru.c:7 in step",
    ],
)
def test_the_line_that_gives_the_cause_is_found_before_the_frames(telling):
    output = f"loading the model\n{telling}\nstack backtrace:\n{FRAMES}"
    assert last_words(output) == " ".join(telling.split())


def test_other_output_is_cut_to_its_end():
    assert last_words("x" * 200_000 + " gave up\n") == "x" * 592 + " gave up"
