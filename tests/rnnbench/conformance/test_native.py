"""The whole default suite on the fused CPU kernels, through the plug-in."""


def test_native_conforms(assert_conforms):
    assert assert_conforms("native").judged > 0
