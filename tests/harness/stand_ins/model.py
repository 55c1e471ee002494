"""What the stand-ins share. Each asks the scripted model as its client does, and prints that client's events.

They have no hooks, permissions or sandbox, and they count no tokens: test those in the real clients.
"""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit


class ApiError(Exception):
    pass


def post_request(url, body, headers):
    """The events of the model's answer."""
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    connection.request("POST", address.path, json.dumps(body), headers)
    answer = connection.getresponse()
    if answer.status != 200:
        raise ApiError(f"API Error: {answer.status}")
    return [json.loads(line.removeprefix(b"data: ")) for line in answer if line.startswith(b"data: ")]


def get_option_values(flag):
    """Each value that the command line gives a flag."""
    return [sys.argv[at + 1] for at, word in enumerate(sys.argv) if word == flag]


def emit_event(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def run_shell(command):
    return subprocess.run(command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
