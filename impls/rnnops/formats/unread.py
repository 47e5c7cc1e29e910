"""Files that people hand over and that are not read. Each is named, and not called damaged."""

import re
from pathlib import Path

from rnnops.errors import FormatError

_FROM_SOURCE = "Give the model that it was made from"
_FROM_TENSORFLOW = 'If it is a Keras model, save that: model.save("model.h5")'
_UNPACK = "Unpack it first"

_BY_FIRST_BYTES = {
    rb".{4}TFL3": f"a TFLite (LiteRT) model, which is not read. {_FROM_SOURCE}",
    rb".{4}ORTM": f"in ONNX Runtime's own .ort format, which is not read. {_FROM_SOURCE}",
    rb".{4}ET[0-9]{2}": f"an ExecuTorch program, which is not read. {_FROM_SOURCE}",
    rb".{4}PTMF": f"a PyTorch Mobile flatbuffer, which is not read. {_FROM_SOURCE}",
    rb"GGUF|lmgg": f"a GGUF or GGML model, which is not read. {_FROM_SOURCE}",
    rb"ftrt|ptrt": f"a TensorRT engine, which is not read. {_FROM_SOURCE}",
    rb"7767517\s": f"an ncnn model, which is not read. {_FROM_SOURCE}",
    rb"(<\?xml[^>]*>\s*)?<net\s": f"an OpenVINO IR model, which is not read. {_FROM_SOURCE}",
    rb"\x12\x01\0{6}": "MXNet's parameters, which are not read. See rnnops.from_cudnn",
    rb"\x1f\x8b": f"compressed with gzip. {_UNPACK}",
    rb"BZh[1-9]|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf": f"compressed. {_UNPACK}",
    rb".{257}ustar": f"a tar archive, as a .nemo file is. {_UNPACK}",
    rb"\x93NUMPY": "a NumPy array; expected a model",
    rb"(?i)\s*<(!doctype html|html)": "a web page, as a failed download leaves; expected a model",
}
# These have no mark of their own. A name is asked only once the contents have proved no use.
_BY_NAME = {
    r"\.(pb|pbtxt|meta)$": f"a TensorFlow graph, and is not read. {_FROM_TENSORFLOW}",
    r"\.(index|data-\d+-of-\d+)$": f"a TensorFlow checkpoint, and is not read. {_FROM_TENSORFLOW}",
    r"\.mlmodel$": f"a Core ML model, which is not read. {_FROM_SOURCE}",
    r"\.(caffemodel|prototxt)$": "a Caffe model, which is not read",
    r"\.(pdmodel|pdiparams|pdparams)$": "Paddle's, which is not read. See rnnops.from_paddle",
    r"\.msgpack$": "Flax's parameters, which are not read",
    r"\.(mnn|rknn|engine|plan)$": f"compiled for one runtime, and is not read. {_FROM_SOURCE}",
    r"\.npz$": "NumPy's arrays. With PyTorch's names, call rnnops.from_state_dict(np.load(path))",
}


def refuse_by_first_bytes(head: bytes) -> None:
    for start, what in _BY_FIRST_BYTES.items():
        if re.match(start, head, re.DOTALL):
            raise FormatError(f"it is {what}")


def refuse_by_name(path: Path) -> None:
    for end, what in _BY_NAME.items():
        if re.search(end, path.name, re.IGNORECASE):
            raise FormatError(f"by its name it is {what}") from None


def refuse_folder(path: Path) -> None:
    if (path / "saved_model.pb").exists():
        raise FormatError(f"it is a TensorFlow SavedModel, which is not read. {_FROM_TENSORFLOW}")
    if path.suffix == ".mlpackage":
        raise FormatError(f"it is a Core ML package, which is not read. {_FROM_SOURCE}")
