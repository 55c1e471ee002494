from maestro_gen.support.diagnostics import Diagnostic

REFUSED_CALL = {"tool_name": "clone", "tool_input": {}}


def prepare_probe(root, home):
    return {}


def check_project(policy, disk):
    if disk.read_text(".toy/off") is not None:
        yield Diagnostic("hooks-disabled", ".toy/off", None, "turns off the guard", "remove it")


def check_installation(policy):
    yield "Toy is ready"
