"""Functions for a worker process to run."""

import ctypes
import os
import subprocess
import sys
import threading
import time

import rnnops


def echo(session, value):
    return value


def pid(session):
    return os.getpid()


def count(session):
    session.state["count"] = session.state.get("count", 0) + 1
    return session.state["count"]


def chatter(session):
    print("noise" * 100_000, flush=True)
    return "done"


def refuse(session):
    raise rnnops.FormatError("no such layer")


def abort(session):
    print("last words", file=sys.stderr, flush=True)
    os.abort()


def fork_and_abort(session):
    if os.fork() == 0:
        time.sleep(60)
    os.abort()


def hang(session):
    time.sleep(60)


def start_child(session):
    return os.getpid(), subprocess.Popen(["sleep", "60"]).pid


def block_holding_the_gil(session, flag):
    flag.touch()
    ctypes.PyDLL(None).sleep(60)


def start_spinning(session):
    def spin():
        while True:
            pass

    threading.Thread(target=spin, daemon=True).start()


def cpu_seconds(session):
    return time.process_time()
