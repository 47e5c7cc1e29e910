"""Keeping the peers from reporting home. It has to be settled before they are imported."""

import os
import sys


def switch_off() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO sends an event as it is imported, and has no switch for one process. With None here,
    # its import of the sender fails, and it uses a stub of its own.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
