"""`init` in a repository that has files."""

import json
import os
import pty
import re
import select
import subprocess

import pytest

from harness.project import MAESTRO, MODELS
from harness.shapes import SHAPES
from maestro_gen.portable.rules.path_patterns import matches_patterns

CONFIG = "maestro/config.json"
COMMON_ROLES = {"orchestrator", "principal-engineer", "qa", "principal-delivery", "lint-fixer"}
GO = SHAPES["go, terraform and helm"]


def create_repository(project, shape):
    for path in shape.get_areas_by_path():
        project.write(path, shape.texts.get(path, ""))
    project.commit()


def read_config(project):
    return json.loads(project.read("maestro/config.json"))


@pytest.mark.parametrize("name", SHAPES)
def test_init_known_layout_detects_areas_floors_and_clients(empty_project, name):
    shape = SHAPES[name]
    create_repository(empty_project, shape)
    output = empty_project.run_maestro("init", "--yes").stdout
    config = read_config(empty_project)
    paths, floors = config["project"]["paths"], config["model"]["floors"]

    assert config["project"]["areas"] == shape.areas.split()
    assert floors == {area: "opus" for area in shape.files if area}
    for path, area in shape.get_areas_by_path().items():
        assert [floor_area for floor_area in floors if matches_patterns(paths[floor_area], path)] == (
            [area] if area else []
        ), path
    for area, patterns in paths.items():
        files = sum(matches_patterns(patterns, path) for path in shape.get_areas_by_path())
        assert files
        assert re.search(rf"\d  {area} +\S+ +{files}  ", output), output
    assert shape.tests.items() <= config["orchestrator"]["testCmd"].items()
    assert [client for client, is_on in config["targets"].items() if is_on] == shape.clients.split()
    for client in shape.clients.split():
        roles = {file.stem for file in (empty_project / f".{client}/agents").iterdir()}
        assert roles == COMMON_ROLES | set(shape.builders.split())
    assert empty_project.run_maestro("check").stderr == ""


def test_detected_floor_refusal_suggests_allowed_dispatch(empty_project):
    create_repository(empty_project, SHAPES["django"])
    empty_project.run_maestro("init", "--yes")
    for area in read_config(empty_project)["model"]["floors"]:
        edit = {"file_path": SHAPES["django"].files[area].split()[0]}
        refusal = empty_project.send_hook_event("Edit", edit).stderr
        call = dict(re.findall(r'(\w+)="([^"]*)"', re.search(r"Hand the edit to Agent\((.*?)\)", refusal)[1]))
        assert call["model"] == "opus"
        assert call.get("subagent_type") in ("devops", "general-purpose", None)
        dispatch = empty_project.send_hook_event("Agent", call | {"description": "Edit it", "prompt": "Edit it."})
        assert (dispatch.returncode, "deny" in dispatch.stdout, "sonnet" in dispatch.stdout) == (0, False, False)
        assert empty_project.send_hook_event("Edit", edit, model=MODELS[call["model"]]).returncode == 0


@pytest.mark.parametrize("is_tracked", [True, False])
def test_init_floor_flag_detects_paths(empty_project, is_tracked):
    for path in ("src/auth/login.py", "src/search/index.py", "tests/search/test_index.py", "node_modules/auth/a.js"):
        empty_project.write(path, "")
    if is_tracked:
        empty_project.commit()
    empty_project.run_maestro("init", "--floor", "auth=opus", "--floor", "search=fable")
    assert read_config(empty_project)["model"]["floors"] == {"auth": "opus", "search": "fable"}
    assert read_config(empty_project)["project"]["paths"] == {
        "backend": ["src/**"],
        "auth": ["src/auth/**"],
        "search": ["src/search/**"],
    }


def test_init_many_frontend_packages_still_detects_backend(empty_project):
    for path in ("packages/api/src/main.ts", *(f"packages/ui{n}/src/index.tsx" for n in range(12))):
        empty_project.write(path, "")
    empty_project.run_maestro("init", "--yes")
    assert read_config(empty_project)["project"]["paths"]["backend"] == ["packages/api/src/**"]
    assert "backend-developer" in read_config(empty_project)["roster"]


def test_init_server_with_few_templates_is_backend(empty_project):
    backend = ["shop/cart/views.py", "shop/cart/models.py", "shop/urls.py", *(f"api/r{n}.js" for n in range(30))]
    pages = ["shop/cart/templates/cart.html", "shop/templates/base.html", "api/mail/hello.html", "api/down.html"]
    frontend = ["web/app/app.html", "web/app/app.ts", "web/app/store.ts"]
    for path in (*backend, *pages, *frontend):
        empty_project.write(path, "")
    empty_project.run_maestro("init", "--yes")
    paths = read_config(empty_project)["project"]["paths"]
    assert [
        path for path in (*backend, *pages, *frontend) if matches_patterns(paths["frontend"], path)
    ] == pages + frontend
    assert [path for path in (*backend, *frontend) if matches_patterns(paths["backend"], path)] == backend


def test_init_flags_override_detected_values(empty_project):
    create_repository(empty_project, GO)
    flags = ["--areas", "Auth,backend", "--clients", "codex", "--path", "auth=cmd/**", "--path", "auth=!*.md"]
    empty_project.run_maestro("init", *flags, "--path", "store=internal/store/")
    config = read_config(empty_project)
    assert config["project"]["areas"] == ["Auth", "backend", "store"]
    assert config["project"]["paths"]["Auth"] == ["cmd/**", "!*.md"]
    assert config["model"]["floors"] == {"Auth": "opus"}
    assert "devops" not in config["roster"]
    assert not (empty_project / ".claude").exists()


@pytest.mark.parametrize(
    ("flag", "code"), [("auth", "invalid-assignment"), ("=x", "invalid-assignment"), ("a=../x", "invalid-path-pattern")]
)
def test_init_invalid_path_flag_writes_nothing(empty_project, flag, code):
    assert empty_project.run_maestro("init", "--path", flag, status=2).codes == [code]
    assert list(empty_project.root.iterdir()) == []


def test_init_in_subdirectory_with_special_names_scans_only_it(empty_project):
    for path in ("infra/main.tf", "apps/a/!é [x]*/auth/a.py", "apps/a/bad\udce9/billing/a.py", "apps/a/auth.py"):
        empty_project.write(path, "")
    empty_project.commit()
    empty_project.run_maestro("init", "apps/a")
    config = json.loads(empty_project.read("apps/a/maestro/config.json"))
    assert config["model"]["floors"] == {"auth": "opus"}
    assert all(matches_patterns(config["project"]["paths"]["auth"], path) for path in ("!é [x]*/auth/a.py", "auth.py"))


def test_init_repository_with_only_readme_uses_starter_config(empty_project):
    for path in ("README.md", "LICENSE", ".gitignore", "CLAUDE.md"):
        empty_project.write(path, "")
    empty_project.commit()
    empty_project.run_maestro("init")
    assert read_config(empty_project)["project"]["paths"] == {"infra": ["infra/**"]}
    assert read_config(empty_project).keys() == {"$schema", "project", "targets", "model"}
    assert read_config(empty_project)["targets"] == {"claude": True, "codex": True}


def test_init_dry_run_lists_files_and_writes_nothing(empty_project):
    create_repository(empty_project, SHAPES["rails"])
    before = sorted(empty_project.root.rglob("*")), empty_project.take_snapshot()
    output = empty_project.run_maestro("init", "--dry-run").stdout
    empty_project.run_maestro("init", "new", "--dry-run")
    assert (sorted(empty_project.root.rglob("*")), empty_project.take_snapshot()) == before
    assert "db/migrate" in output
    empty_project.run_maestro("init")
    written = {path for path, file in empty_project.take_snapshot().items() if before[1].get(path) != file}
    assert set(re.findall(r"would \w+ (.*)", output)) == written


def test_init_dry_run_with_conflicting_file_is_refused(empty_project):
    empty_project.write(".codex/agents/qa.toml", 'name = "qa"\n')
    assert "output-path-occupied" in empty_project.run_maestro("init", "--dry-run", status=1).codes


def test_check_floor_without_matching_file_warns(empty_project):
    empty_project.write("src/app.py", "")
    empty_project.write(".gitignore", "/secrets\n")
    empty_project.commit()
    assert "the floor of auth matches no file" in empty_project.run_maestro("init", "--floor", "auth=opus").stdout
    (warning,) = empty_project.run_json("check")["problems"]
    assert (warning["code"], warning["level"], warning["path"]) == ("floor-matches-no-file", "warning", CONFIG)
    assert '"auth": ["auth/**"]' in empty_project.read("maestro/config.json").splitlines()[warning["line"] - 1]
    empty_project.edit("maestro/config.json", "auth/**", "secrets/**")
    empty_project.write("secrets/key", "")
    empty_project.run_maestro("regen")
    assert empty_project.run_maestro("check").stderr == ""


def run_interactive_init(project, *turns, status=0):
    """Run `init` on a terminal. Each turn is the prompt to wait for, and the reply. Returns the terminal's output."""
    master_fd, terminal_fd = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal_fd)
    transcript, offset = b"", 0
    with subprocess.Popen([MAESTRO, "init"], cwd=project.root, env=project.env, **streams) as process:
        try:
            for prompt, reply in turns:
                while prompt.encode() not in transcript[offset:]:
                    assert select.select([master_fd], [], [], 60)[0], transcript.decode()
                    transcript += os.read(master_fd, 65536)
                offset = len(transcript)
                os.write(master_fd, f"{reply}\n".encode())
            while process.poll() is None:
                if select.select([master_fd], [], [], 0.1)[0]:
                    transcript += os.read(master_fd, 65536)
            assert process.returncode == status, transcript.decode()
        finally:
            process.kill()
            os.close(master_fd)
            os.close(terminal_fd)
    return transcript.decode()


def test_init_review_enter_accepts_proposal(empty_project):
    create_repository(empty_project, GO)
    assert re.search(r"migrations +opus +2  \*\*/migrations/\*\*", run_interactive_init(empty_project, ("accept", "")))
    assert list(read_config(empty_project)["model"]["floors"]) == ["infra", "migrations", "auth"]


def test_init_review_edits_apply_and_survive_invalid_input(empty_project):
    create_repository(empty_project, GO)
    transcript = run_interactive_init(
        empty_project,
        *[
            ("accept", "2"),
            ("Floor", "fable"),
            ("to add", "Makefile"),
            ("to remove", "Dockerfile, terraform/envs/test/"),
        ],
        *[("accept", "auth"), ("Floor", "opsu"), ("accept", "what?"), ("accept", "docs"), ("Floor", "drop")],
        *[("accept", "a"), ("name", "store"), ("Floor", "opus"), ("to add", ""), ("to remove", "")],
        *[("accept", "t"), ("Test command", "go test ./..."), ("accept", "c"), ("Clients [", "claude")],
        *[("accept", "n"), ("Project name", "Ledger"), ("accept", "")],
    )
    config = read_config(empty_project)
    assert 'did you mean "opus"?' in transcript
    assert re.search(r"store +opus +3  internal/store/\*\*", transcript)
    assert config["model"]["floors"] == {"infra": "fable", "migrations": "opus", "auth": "opus", "store": "opus"}
    sample_paths = ("Makefile", "Dockerfile", "terraform/envs/test/main.tf", "terraform/modules/vpc/main.tf")
    assert [matches_patterns(config["project"]["paths"]["infra"], path) for path in sample_paths] == [
        True,
        False,
        False,
        True,
    ]
    assert "technical-writer" not in config["roster"]
    assert set(config["orchestrator"]["testCmd"].values()) == {"go test ./..."}
    assert (config["project"]["name"], config["targets"]["codex"]) == ("Ledger", False)


def test_init_review_quit_writes_nothing(empty_project):
    create_repository(empty_project, GO)
    run_interactive_init(empty_project, ("accept", "q"), status=1)
    assert empty_project.run_git("status", "--porcelain", "--ignored") == ""


def test_init_repository_with_only_workflows_is_scanned(empty_project):
    empty_project.write(".github/workflows/deploy.yml", "on: push\n")
    empty_project.commit()
    assert ".github/workflows/**" in empty_project.run_maestro("init", "--dry-run").stdout
