"""Saves a small LSTM in the format that the file's suffix names, with that format's extra alone."""

import io
import json
import sys
import zipfile
from pathlib import Path

import rnnops
from rnnops.formats.torch import named_arrays

path = Path(sys.argv[1])
rnn = rnnops.RNN.random(rnnops.LSTMCell(), input_size=3, hidden_size=4)

if path.suffix == ".onnx":
    path.write_bytes(rnnops.to_onnx(rnn).SerializeToString())
elif path.suffix == ".pt":
    import torch

    torch.save(torch.nn.LSTM(3, 4).state_dict(), path)
elif path.suffix == ".safetensors":
    from safetensors.numpy import save_file

    save_file(dict(named_arrays(rnn.weights)), path)
else:
    import h5py

    weights, stored = rnn.weights[0][0], io.BytesIO()
    with h5py.File(stored, "w") as file:
        for index, array in enumerate([weights.weight_ih.T, weights.weight_hh.T]):
            file[f"layers/lstm/cell/vars/{index}"] = array
    config = {"go_backwards": False, "activation": "tanh", "recurrent_activation": "sigmoid"}
    layer = {"module": "keras.layers", "class_name": "LSTM", "config": config | {"name": "lstm"}}
    model = {"module": "keras", "class_name": "Sequential", "config": {"layers": [layer]}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "3.0.0"}))
        archive.writestr("config.json", json.dumps(model))
        archive.writestr("model.weights.h5", stored.getvalue())
