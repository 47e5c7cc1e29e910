"""Chains of RNNs, dense layers and softmaxes."""

from rnnops.network.layers import Dense, Network, Softmax

__all__ = ["Dense", "Network", "Softmax"]
