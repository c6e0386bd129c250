"""The embedded llama.cpp server, as a child process: a crash cannot take the session, and it ends with its parent.

It reads its settings as one line of JSON, prints its address, and serves until its input closes.
"""

from __future__ import annotations

import json
import os
import sys


def main() -> None:
    import xllamacpp

    settings = json.loads(sys.stdin.readline())
    parameters = xllamacpp.CommonParams()
    parameters.model.path = settings["path"]
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [settings["key"]]
    parameters.n_ctx = settings["window"]
    parameters.n_parallel = 1
    parameters.ui = False
    parameters.verbosity = 1
    parameters.cache_ram_mib = 256
    if settings["template"]:
        parameters.chat_template = settings["template"]
    server = xllamacpp.Server(parameters)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # its destructor would wait for a reply in progress


if __name__ == "__main__":
    main()
