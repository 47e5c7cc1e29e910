"""The processes that implementations run in, and what is sent to them."""
