"""What kernels, plans and cases must know about a cell, so that none keeps a table of cells."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A kernel hands a cell its sums: for each unit, the matrix products with their biases.

    Gate g of the input product adds to sum g. So does that of the recurrent product, unless the
    cell needs the two apart. Such gates get the sums after the last gate's, in order.
    """

    sums: int
    recurrent_sums: tuple[int, ...]  # where each gate of the recurrent product adds, if it has one
    reads_h: bool  # the step reads the old h, other than through the recurrent product
    kinks: bool  # the step's value or slope has jumps
    operations: int  # a step's rough cost, in multiplications
    no_gradient: str | None = None  # why the project's implementations cannot differentiate it
    declared: bool = False  # its equations are its `step`, and not written by hand
    usual: bool = False  # the struct specialised for PyTorch's activations computes it
    reset_before: bool = False  # the last gate's recurrent product waits for the first gate
    takes_peepholes: bool = False
    takes_projection: bool = False
    idle_gates: int = 0  # those whose weights stay in place, unused
