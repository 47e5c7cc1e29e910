from rnnbench.timing.probe import measure_limits


def test_every_rate_is_one_that_a_core_could_have():
    """A loop that the compiler had dropped would seem far faster."""
    limits = {each.name: each for each in measure_limits([1], with_avx2=False)}
    most_instructions = 6 * 7e9  # a second: more units and more cycles than any core has
    lanes = limits["float32"].vector_bits // 32
    per_instruction = {"float32": 2 * lanes, "bfloat16": 4 * lanes, "int8": 8 * lanes}
    for name, limit in limits.items():
        assert 0 < limit.per_second < most_instructions * per_instruction.get(name, 4 * lanes)
    capacities = [each.capacity for each in limits.values() if each.capacity]
    assert capacities == sorted(capacities)
