"""The library checks that this can be imported."""
