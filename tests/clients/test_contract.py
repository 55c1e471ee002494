"""The contract of every client in the registry. It applies to a new client with no change to this file."""

import ast
import inspect
import json
import re
import subprocess
import sys
from annotationlib import Format
from importlib.util import find_spec, resolve_name
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

import pytest
import yaml

from harness.project import SampleProject
from harness.scripted import CHECKOUT, get_installed_path
from maestro_gen import clients
from maestro_gen.audit.evaluation.activity import TranscriptReader, load_transcript_reader
from maestro_gen.audit.transcripts.index import TranscriptIndex
from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import BlockLocator
from maestro_gen.compiler.targets import guard_archive
from maestro_gen.compiler.targets.client_target import ClientTarget, build_hooks, load_target
from maestro_gen.compiler.targets.outputs import FileOutput, LinesOutput, PreviousPolicy, SettingsOutput
from maestro_gen.execution.jobs.launch import RuntimeAdapter, load_runtime
from maestro_gen.execution.jobs.model import ExecutionTarget, JobResult, JobSpec
from maestro_gen.management.check.project_check import ClientProjectChecker
from maestro_gen.management.doctor.client_checks import ClientDoctor, load_doctor
from maestro_gen.management.doctor.hook_checks import is_refusal
from maestro_gen.management.user_hooks.registration import ManagedSettings
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.portable.guard.interface import GuardAdapter
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import DiskView

CLIENTS_DIRECTORY = Path(clients.__file__).parent
PROTOCOLS = {  # by the module that implements them
    "guard": [GuardAdapter],
    "target": [ClientTarget, BlockLocator],
    "doctor": [ClientDoctor, ClientProjectChecker],
    "managed": [ManagedSettings],
    "runtime": [RuntimeAdapter],
    "transcripts": [TranscriptReader],
}
every_client = pytest.mark.parametrize("spec", client_registry.list_specs(), ids=lambda spec: spec.name)
every_target = pytest.mark.parametrize(
    "spec", client_registry.list_targets(), ids=lambda spec: spec.name, scope="module"
)


def list_expected_modules(spec):
    names = [name for name in PROTOCOLS if name != "managed" or spec.has_managed_hooks]
    return names if spec.config_directory else ["runtime"]


def list_parameters(function):
    """Annotations stay unevaluated, since some name types that are imported only for type checking."""
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters)


def list_project_paths(spec):
    return [
        spec.config_directory,
        spec.skills_directory,
        spec.hook_file,
        *spec.generated_files,
        *spec.settings_files,
        *spec.local_settings_files,
    ]


@pytest.fixture(scope="module")
def client_project(spec, tmp_path_factory):
    """A project for this client alone, with a ruling of each kind that reaches a client's files."""
    directory = tmp_path_factory.mktemp(spec.name)
    (directory / "shop").mkdir()
    project = SampleProject(directory / "shop", directory / "home")
    # test_new_client.py runs this file on a copy of maestro.
    project.env["PYTHONPATH"] = str(CLIENTS_DIRECTORY.parents[1])
    project.run_maestro("init", "--yes", "--clients", spec.name)
    project.write(f"{spec.hooks_directory}/ours.sh", "#!/bin/sh\n", 0o755)
    hook = f"hook `{spec.hooks_directory}/ours.sh` on {spec.hook_events[-1]}"
    project.write_ruling(2, "deny path `vendor/**`", "deny command `git push`", hook)
    project.configure(model={"main": "opus"})
    project.run_maestro("regen")
    project.commit()
    return project


def test_registry_lists_every_client_directory():
    assert sorted(client_registry.CLIENT_NAMES) == sorted(
        path.parent.name for path in CLIENTS_DIRECTORY.glob("*/spec.py")
    )


def test_template_default_clients_match_specs():
    default_clients = yaml.safe_load((CHECKOUT / "copier.yml").read_text())["usual_clients"]["default"]
    assert default_clients.split(",") == [spec.name for spec in client_registry.list_specs() if spec.is_default_target]


@pytest.mark.parametrize("flag", ["has_role_format", "ids_name_tiers"])
def test_spec_unique_flag_is_set_by_one_client(flag):
    assert sum(getattr(spec, flag) for spec in client_registry.list_specs()) == 1


def test_spec_paths_are_unique_across_clients():
    paths = [
        path
        for spec in client_registry.list_targets()
        for path in list_project_paths(spec)
        if path != spec.skills_directory
    ]
    assert len(paths) == len(set(paths))


@every_client
def test_spec_sets_required_attributes_and_no_unknown_ones(spec):
    assert type(spec).__module__ == f"{clients.__name__}.{spec.name}.spec"
    assert all([spec.title, spec.install_command, spec.headless_command, spec.home_variable])
    known = {*vars(ClientSpec), *ClientSpec.__annotations__}
    assert [name for name in vars(type(spec)) if name not in known and not name.startswith("_")] == []
    assert list(spec.efforts) in ([], list(TIERS))
    if spec.config_directory:
        assert all(list_project_paths(spec))
        assert {spec.pre_tool_event, "SessionStart"} <= set(spec.hook_events)
    else:
        assert not any([*list_project_paths(spec), spec.is_default_target, spec.hook_events])


@every_client
def test_client_package_has_modules_required_by_spec(spec):
    names = [name for name in PROTOCOLS if find_spec(f"{clients.__name__}.{spec.name}.{name}")]
    assert names == list_expected_modules(spec)


@every_client
def test_client_modules_implement_their_protocols(spec):
    for module_name, protocol in [(name, each) for name in list_expected_modules(spec) for each in PROTOCOLS[name]]:
        module = client_registry.import_client_module(spec.name, module_name)
        members = {name: member for name, member in vars(protocol).items() if not name.startswith("_")}
        assert [name for name in (*members, *protocol.__annotations__) if not hasattr(module, name)] == [], protocol
        for name, member in members.items():
            if inspect.isfunction(member):
                assert list_parameters(getattr(module, name)) == list_parameters(member)[1:], f"{module_name}.{name}"


@every_client
@pytest.mark.parametrize("access", ["read", "build", "files"])
def test_runtime_command_includes_prompt_and_model(spec, access, tmp_path, tmp_path_factory, monkeypatch):
    stub = tmp_path_factory.mktemp("bin") / spec.name  # a runtime may query the client's MCP servers or settings
    stub.write_text('#!/bin/sh\n[ "$1" = mcp ] && echo [] || echo {}\n')
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(stub.parent), prepend=":")
    target = ExecutionTarget(spec.name, "the-model", spec.efforts.get("opus"), "opus")
    job = JobSpec("qa", target, "The role.", "The task.", str(tmp_path), str(tmp_path), 60, access)
    command = load_runtime(spec.name).build_command(job)
    job_input = " ".join([*command.argv, command.stdin, *(path.read_text() for path in tmp_path.iterdir())])
    assert ("The task." in job_input, "the-model" in job_input) == (True, True)


@every_client
def test_runtime_empty_output_gives_no_reply_text(spec, tmp_path):
    job = JobSpec(
        "qa", ExecutionTarget(spec.name, "the-model", None, None), "", "go", str(tmp_path), str(tmp_path), 60, "read"
    )
    load_runtime(spec.name).finalize_result(job, reply := JobResult())
    assert reply.text is None


@every_target
def test_target_output_paths_match_spec(spec, client_project):
    policy, target = load_policy(DiskView(str(client_project.root))), load_target(spec.name)
    outputs = list(target.render_outputs(policy))

    def collect_paths(kind, **fields):
        found = [each for each in outputs if isinstance(each, kind)]
        return {each.path for each in found if all(getattr(each, key) == value for key, value in fields.items())}

    assert {type(each) for each in outputs} <= {FileOutput, SettingsOutput, LinesOutput}
    agents = {f"{spec.agents_directory}/{role.name}{spec.agent_suffix}" for role in policy.roles}
    assert collect_paths(FileOutput) == {*agents, *spec.generated_files}
    assert collect_paths(SettingsOutput, is_personal=False) == {spec.hook_file, *spec.settings_files}
    assert collect_paths(SettingsOutput, is_personal=True) == set(spec.local_settings_files)
    assert collect_paths(LinesOutput) == set(spec.ignore_files)
    assert set(target.infer_generated_entries(PreviousPolicy("sonnet", {}))) <= collect_paths(SettingsOutput)
    assert {hook.event for hook in build_hooks(policy, spec)} >= {
        spec.pre_tool_event,
        "SessionStart",
        spec.hook_events[-1],
    }
    assert target.ADVICE in client_project.read(spec.instructions_file)


@every_target
def test_adapter_generated_agent_files_resolve_to_roles(spec, client_project):
    policy, guard = load_policy(DiskView(str(client_project.root))), client_registry.load_guard_adapter(spec.name)
    names = sorted(role.name for role in policy.roles)
    assert (
        sorted(file.name for file in guard.list_agent_files(str(client_project / spec.agents_directory), set()))
        == names
    )
    assert [guard.find_agent(policy.rules, policy.root, name).role.name for name in names] == names
    assert guard.find_agent(policy.rules, policy.root, "nobody") is None


@every_target
def test_guard_directory_holds_five_files_with_code_marked_generated(spec, client_project):
    files = client_project.run_git("ls-files", spec.guard_directory).split()
    names = (".gitattributes", ".gitignore", "guard.zip", "hook.py", "policy.json")
    assert files == [f"{spec.guard_directory}/{name}" for name in names]
    assert client_project.run_git("check-attr", "linguist-generated", *files[2:4]).count(": set") == 2


@every_target
def test_registered_guard_allows_harmless_call_and_refuses_probe(spec, client_project, tmp_path):
    doctor = load_doctor(spec.name)
    group = json.loads(client_project.read(spec.hook_file))["hooks"][spec.pre_tool_event][0]
    variables = doctor.prepare_probe(str(client_project.root), str(tmp_path))

    def send_payload(call, status):
        payload = json.dumps({"hook_event_name": spec.pre_tool_event, "cwd": str(client_project.root), **call})
        return client_project.run("sh", "-c", group["hooks"][0]["command"], env=variables, input=payload, status=status)

    passed = send_payload({"tool_name": spec.shell_tool, "tool_input": {"command": "true"}}, 0)
    assert passed.stdout + passed.stderr == ""
    assert re.fullmatch(group["matcher"], doctor.REFUSED_CALL["tool_name"])
    refused = send_payload(doctor.REFUSED_CALL, None)
    assert is_refusal(refused)
    assert "maestro: " in refused.stdout + refused.stderr


@every_target
def test_archive_holds_unmodified_sources_of_one_client(spec):
    archive = ZipFile(BytesIO(guard_archive.build_archive(spec.name)))
    assert archive.namelist() == sorted(archive.namelist())
    for info in archive.infolist():
        assert (info.date_time, info.compress_type, info.create_system) == ((1980, 1, 1, 0, 0, 0), ZIP_STORED, 3)
        assert info.is_dir() or archive.read(info) == (CLIENTS_DIRECTORY.parents[1] / info.filename).read_bytes()
    assert {name for name in client_registry.CLIENT_NAMES if f"/clients/{name}/" in " ".join(archive.namelist())} == {
        spec.name
    }


@every_target
def test_archive_every_module_imports_on_python_3_9(spec, tmp_path):
    (path := tmp_path / "guard.zip").write_bytes(guard_archive.build_archive(spec.name))
    modules = [name.removesuffix(".__init__") for name in read_archive_modules(spec)]
    code = "import sys; sys.path.append(sys.argv[1]); print(len(list(map(__import__, sys.argv[2:]))))"
    output = subprocess.check_output([get_installed_path("python3.9"), "-ISc", code, path, *modules], text=True)
    assert int(output) == len(modules) > 0


@every_target
def test_archive_imports_only_itself_and_public_standard_library(spec):
    """This also covers imports inside functions, which run only on their own event."""
    modules = read_archive_modules(spec)
    modules["launcher"] = guard_archive.build_guard_files(spec.name)["hook.py"]
    for name, source in modules.items():
        tree = ast.parse(source, feature_version=(3, 9))
        type_checking_blocks = [
            node for node in tree.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        ]
        tree.body = [node for node in tree.body if node not in type_checking_blocks]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("maestro_gen")):
                target = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                assert any(f"{module}.".startswith(f"{target}.") for module in modules), (name, target)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for imported in (prefix + alias.name for alias in node.names):
                    assert imported.partition(".")[0] in sys.stdlib_module_names, (name, imported)
                    assert not re.search(r"(^|\.)_(?!_)", imported), f"{name} imports the private {imported}"


def read_archive_modules(spec):
    archive = ZipFile(BytesIO(guard_archive.build_archive(spec.name)))
    return {name[:-3].replace("/", "."): archive.read(name) for name in archive.namelist() if name.endswith(".py")}


@every_target
def test_transcript_reader_empty_home_finds_no_conversations(spec, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv(spec.home_variable, str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reader = load_transcript_reader(spec.name)
    assert {Path(directory).is_relative_to(tmp_path) for directory in reader.list_directories()} == {True}
    assert reader.find_conversations(TranscriptIndex(None)) == []


def extract_string_constants(code):
    """The strings in Python code, less the docstrings."""
    nodes = list(ast.walk(ast.parse(code)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    values = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return {value if isinstance(value, str) else repr(value) for value in values if isinstance(value, str | bytes)}


def test_client_names_appear_in_at_most_three_shared_modules():
    name_pattern = re.compile("|".join(client_registry.CLIENT_NAMES), re.IGNORECASE)
    shared = [path for path in CLIENTS_DIRECTORY.parent.rglob("*.py") if not path.is_relative_to(CLIENTS_DIRECTORY)]
    shared.remove(Path(client_registry.__file__))
    matching_paths = [
        str(path) for path in shared if any(map(name_pattern.search, extract_string_constants(path.read_text())))
    ]
    assert len(matching_paths) <= 3, matching_paths
    registry_strings = extract_string_constants(Path(client_registry.__file__).read_text())
    assert any(map(name_pattern.search, registry_strings))  # the pattern does find names
