"""Loaded by each Python process of a test environment, to stop and log attempts to call out."""

import os
import socket
import sys


def refuse(what):
    with open(os.environ["NETWORK_ATTEMPTS"], "a") as log:  # noqa: PTH123
        print(what, file=log)
    raise PermissionError(what)


def audit(event, arguments):
    reaches_out = event in ("socket.connect", "socket.sendto", "socket.sendmsg")
    if event.startswith("socket.get") and event != "socket.gethostname":
        refuse(f"{event} {arguments}")
    if reaches_out and arguments[0].family != socket.AF_UNIX:
        refuse(f"{event} {arguments[1]}")


class Senders:
    """ONNX Runtime sends from C++, which no audit hook sees, so its switch is what is checked."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name == "openvino_telemetry":
            refuse("OpenVINO's sender was imported")
        if name == "onnxruntime.capi" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            refuse("ONNX Runtime was loaded with its telemetry on")


sys.addaudithook(audit)
sys.meta_path.insert(0, Senders)
