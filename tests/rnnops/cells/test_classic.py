import pytest

from rnnops import Activation, DarknetCell, GRUCell, InputError, LSTMCell, VanillaCell
from rnnops.cells import why_no_gradient


def test_a_name_stands_for_an_activation_with_its_usual_parameters():
    assert VanillaCell("leaky_relu") == VanillaCell(Activation("leaky_relu", 0.01))
    assert VanillaCell("leaky_relu") != VanillaCell(Activation("leaky_relu", 0.1))


def test_a_cell_prints_as_the_code_that_makes_it():
    cell = LSTMCell(gate_activation=Activation("hard_sigmoid", 0.3), clip=2.0)
    assert eval(repr(cell)) == cell


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VanillaCell("gelu"), "activation is 'gelu'; expected one of sigmoid, tanh"),
        (lambda: GRUCell(gate_activation=["tanh"]), r"activation is \['tanh'\]"),
        (lambda: Activation("elu", float("nan")), "alpha is nan"),
        (lambda: Activation("affine", 1, "2"), "beta is '2'"),
        (lambda: Activation("relu", 0.1), "relu has no alpha"),
        (lambda: Activation("elu", 1, 2), "elu has no beta"),
        (lambda: GRUCell(reset_after="False"), "reset_after is 'False'; expected True or False"),
        (lambda: LSTMCell(coupled=0.5), "coupled is 0.5"),
        (lambda: LSTMCell(clip=0), "clip is 0"),
        (lambda: LSTMCell(clip=float("inf")), "clip is inf"),
        (lambda: GRUCell(clip="1"), "clip is '1'"),
    ],
)
def test_a_bad_option_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_what_has_no_gradient_is_named():
    assert why_no_gradient(LSTMCell(), VanillaCell("relu")) is None
    assert "elu" in why_no_gradient(GRUCell(), GRUCell(candidate_activation="elu"))
    assert "Darknet" in why_no_gradient(DarknetCell())


def test_a_subclass_is_refused_since_the_kernels_would_miss_its_defaults():
    with pytest.raises(InputError, match=r"ReluLSTM extends .* call LSTMCell\("):

        class ReluLSTM(LSTMCell):
            candidate_activation: Activation = "relu"
