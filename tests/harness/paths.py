"""Each way to dispatch or to write, and what must come of it. docs/paths.md is checked against these rows.

The project is the starter with the files of `furnish`. The main agent is on opus (high effort), unless a row says so.
"""

from dataclasses import dataclass, field

from harness import claude as c
from harness import codex as x


def populate_project(project):
    project.write_board(
        {"id": "T-1", "area": "backend", "model": "haiku"},
        {"id": "T-2", "area": "Infra", "model": "haiku"},
        {"id": "T-3", "area": "backend", "model": "opus"},
        {"id": "T-4", "area": "backend", "model": "fable"},
        {"id": "T-5", "area": "backend", "dev_model": "haiku", "reviewer_model": "opus"},
    )
    agents = {
        ".claude/agents/plain.md": "---\nname: plain\ndescription: d\n---\nx",
        ".claude/agents/heir.md": "---\nname: heir\ndescription: d\nmodel: inherit\n---\nx",
        ".claude/agents/team/a.md": "\ufeff---\r\nname: strong\r\ndescription: Use when: x\r\nmodel: 'opus' # y\r\n---\r\nx",
        ".claude/agents/pinned.md": "---\nname: pinned\ndescription: d\nmodel: claude-haiku-4-5\n---\nx",
        "../home/.claude/agents/homely.md": "---\nname: homely\ndescription: d\nmodel: inherit\n---\nx",
        "../home/.claude/agents/frugal.md": "---\nname: frugal\ndescription: d\nmodel: haiku\n---\nx",
        ".codex/agents/plain.toml": 'name = "plain"\ndescription = "d"\ndeveloper_instructions = "x"\n',
        ".codex/agents/quick.toml": 'name = "quick"\ndescription = "d"\nmodel_reasoning_effort = "low"\n'
        'developer_instructions = "x"\n',
        **{
            f".claude/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: d\ncontext: fork\n{more}---\n@@job"
            for name, more in {
                "forked": "",
                "explores": "agent: Explore\n",
                "cheap": "agent: devops\nmodel: haiku\n",
            }.items()
        },
        ".claude/skills/folder/SKILL.md": "---\nname: other\ndescription: d\ncontext: fork\nagent: Explore\n---\n@@job",
        ".claude/commands/scan.md": "---\ndescription: d\ncontext: fork\nagent: Explore\n---\n@@job",
        ".claude/workflows/saved.js": "export const meta = {name: 'saved', description: 'd'}\nawait agent('@@job')",
        "unnamed.js": c.make_workflow_script("await agent('@@job')"),
        "named.js": c.make_workflow_script("await agent('@@job', {model: 'haiku'})"),
        **{
            f".claude/agents/{alias}.md": f"---\nname: on-{alias}\ndescription: d\nmodel: {alias}\n---\nx"
            for alias in ("opusplan", "best", "default")
        },
        "infra/main.tf": "old\n",
        "infra/book.ipynb": '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}',
        "src/app.py": "old\n",
        "vendor/lib.c": "old\n",
    }
    for path, text in agents.items():
        project.write(path, text)
    (project / "ops").symlink_to("infra")
    project.write_ruling(2, "deny path `vendor/**`", "deny command `touch forbidden`")


@dataclass
class EnforcementPath:
    name: str
    mechanism: str
    result: str  # a tier or an effort, "refused", or "written"
    steps: list
    child: list = field(default_factory=list)  # what the agent that is started does
    main: str = "opus"
    cwd: str = "."
    config: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    args: tuple = ()
    approved: bool = True
    expected_text: str = ""  # what a refusal must tell the agent


FORBID = {"model": {"default": "haiku", "forbid": ["sonnet"], "ranks": {"deepseek-v4-pro": "sonnet"}}}
DELEGATE = {**FORBID, "delegate": {"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"}}
CEILING = {"model": {"max": "sonnet", "floors": {"infra": "opus"}}}
WRITES, REFUSES, FILE, DEFAULT = "guard writes the tier", "guard", "agent file", "default in settings"
EFFORT, DENY = "guard writes the effort", "client's deny rule"


def make_agent_turn(kind=None, ticket="", **more):
    return [c.make_agent_call("job", description=f"{ticket} job", **({"subagent_type": kind} if kind else {}), **more)]


def make_workflow_turn(options=""):
    return [c.make_workflow_call(f"await agent('@@job'{options and ', '}{options})")]


def make_bash_turn(command):
    return [c.make_tool_call("Bash", command=command)]


def make_write_turn(path):
    return [c.make_tool_call("Write", file_path=path, content="new\n")]


def make_spawn_steps(kind=None, **more):
    return [x.make_spawn_call(**({"agent_type": kind} if kind else {}), **more), x.wait_if_spawned]


def make_legacy_spawn_steps(kind=None, **more):
    return [x.make_legacy_spawn_call(**({"agent_type": kind} if kind else {}), **more), x.wait_if_spawned]


READ = c.make_tool_call("Read", file_path="infra/main.tf")
EDIT = [READ, c.make_tool_call("Edit", file_path="infra/main.tf", old_string="old", new_string="new")]
NOTEBOOK = [
    c.make_tool_call("Read", file_path="infra/book.ipynb"),
    c.make_tool_call(
        "NotebookEdit", notebook_path="infra/book.ipynb", new_source="1", cell_type="code", edit_mode="insert"
    ),
]
TO_DEVOPS = 'Agent(subagent_type="devops", model="opus")'
OLD_MODEL = ("-m", "gpt-5.5")

CLAUDE = [
    EnforcementPath("Agent, no type and no tier", DEFAULT, "sonnet", make_agent_turn()),
    EnforcementPath("Agent, haiku named", "the call", "haiku", make_agent_turn(model="haiku")),
    EnforcementPath("Agent, fable named", "the call", "fable", make_agent_turn(model="fable"), main="sonnet"),
    EnforcementPath("Agent, run in the background", DEFAULT, "sonnet", make_agent_turn(run_in_background=True)),
    EnforcementPath("Agent, started by a subagent", WRITES, "sonnet", [c.make_agent_call("outer", model="opus")], make_agent_turn("Explore")),
    EnforcementPath("Explore", WRITES, "sonnet", make_agent_turn("Explore")),
    EnforcementPath("Plan", WRITES, "sonnet", make_agent_turn("Plan")),
    EnforcementPath("`explore`, loosely typed", WRITES, "sonnet", make_agent_turn("explore")),
    EnforcementPath("`Dev Ops` with haiku named, loosely typed", WRITES, "opus", make_agent_turn("Dev Ops", model="haiku")),
    EnforcementPath("the `claude` built-in agent", DEFAULT, "sonnet", make_agent_turn("claude")),
    EnforcementPath("lint-fixer", FILE, "haiku", make_agent_turn("lint-fixer")),
    EnforcementPath("devops, from a main agent on haiku", FILE, "opus", make_agent_turn("devops"), main="haiku"),
    EnforcementPath("devops with haiku named", WRITES, "opus", make_agent_turn("devops", model="haiku")),
    EnforcementPath("qa, a gate, with haiku named", WRITES, "sonnet", make_agent_turn("qa", model="haiku")),
    EnforcementPath("principal-engineer with sonnet named", WRITES, "opus", make_agent_turn("principal-engineer", model="sonnet")),
    EnforcementPath("own agent file with no model", DEFAULT, "sonnet", make_agent_turn("plain")),
    EnforcementPath("own agent file with `inherit`", WRITES, "sonnet", make_agent_turn("heir")),
    EnforcementPath("own agent file on opus, with BOM and CRLF, in a subdirectory", FILE, "opus", make_agent_turn("strong"), main="haiku"),
    EnforcementPath("own agent file on opus, on a haiku ticket", FILE, "opus", make_agent_turn("strong", "T-1")),
    EnforcementPath("own agent file with a full haiku id, on an infra ticket", WRITES, "opus", make_agent_turn("pinned", "T-2")),
    EnforcementPath("home agent file with `inherit`", WRITES, "sonnet", make_agent_turn("homely")),
    EnforcementPath("home agent file on haiku", FILE, "haiku", make_agent_turn("frugal")),
    EnforcementPath(
        "agent from `--agents` with `inherit`",
        WRITES,
        "sonnet",
        make_agent_turn("given"),
        args=("--agents", '{"given": {"description": "d", "prompt": "x", "model": "inherit"}}'),
    ),
    EnforcementPath("builder on a haiku ticket", WRITES, "haiku", make_agent_turn("backend-developer", "T-1")),
    EnforcementPath("builder on a haiku ticket in infra", WRITES, "opus", make_agent_turn("backend-developer", "T-2")),
    EnforcementPath("haiku named on an opus ticket", WRITES, "opus", make_agent_turn("backend-developer", "T-3", model="haiku")),
    EnforcementPath("qa on a haiku ticket", FILE, "sonnet", make_agent_turn("qa", "T-1")),
    EnforcementPath("qa on a ticket whose `reviewer_model` is opus", WRITES, "opus", make_agent_turn("qa", "T-5")),
    EnforcementPath("ceiling of sonnet, opus named", REFUSES, "refused", make_agent_turn(model="opus"), config=CEILING, expected_text="sonnet at most"),
    EnforcementPath("ceiling of sonnet, own agent file on opus", REFUSES, "refused", make_agent_turn("strong"), config=CEILING, expected_text='"strong", model="sonnet"'),
    EnforcementPath("ceiling of sonnet, fork from opus with opus named", REFUSES, "refused", make_agent_turn("fork", model="opus"), config=CEILING, expected_text="model.max"),
    EnforcementPath("ceiling of sonnet, workflow call on opus", REFUSES, "refused", make_workflow_turn("{model: 'opus'}"), config=CEILING, expected_text="pass {model: 'sonnet'}"),
    EnforcementPath("ceiling of sonnet, devops", FILE, "opus", make_agent_turn("devops"), config=CEILING),
    EnforcementPath("ceiling of sonnet, fable named on a fable ticket", "the call", "fable", make_agent_turn(None, "T-4", model="fable"), config=CEILING),
    EnforcementPath("ceiling of sonnet, labelled `area infra`", WRITES, "opus", make_agent_turn(None, "area infra:"), config=CEILING),
    EnforcementPath("fork from opus", REFUSES, "refused", make_agent_turn("fork"), expected_text='Agent(subagent_type="fork", model="opus")'),
    EnforcementPath("`Fork` from opus, with haiku named", REFUSES, "refused", make_agent_turn("Fork", model="haiku"), expected_text="fresh agent"),
    EnforcementPath("fork from opus, with opus named", "the call", "opus", make_agent_turn("fork", model="opus")),
    EnforcementPath("fork from sonnet", "already on the tier", "sonnet", make_agent_turn("fork"), main="sonnet"),
    EnforcementPath("fork from sonnet on an infra ticket", REFUSES, "refused", make_agent_turn("fork", "T-2"), main="sonnet", expected_text="opus"),
    EnforcementPath("skill with `context: fork`", DEFAULT, "sonnet", [c.make_tool_call("Skill", skill="forked")]),
    EnforcementPath("skill that forks into Explore", REFUSES, "refused", [c.make_tool_call("Skill", skill="explores")], expected_text="model: sonnet"),
    EnforcementPath("skill that forks into devops on haiku", REFUSES, "refused", [c.make_tool_call("Skill", skill="cheap")], expected_text=TO_DEVOPS),
    EnforcementPath("skill that forks into Explore, called by its `name`", REFUSES, "refused", [c.make_tool_call("Skill", skill="other")], expected_text="model: sonnet"),
    EnforcementPath("command that forks into Explore", REFUSES, "refused", [c.make_tool_call("Skill", skill="scan")], expected_text="model: sonnet"),
    EnforcementPath("workflow call with no tier", REFUSES, "refused", make_workflow_turn("{label: 'scan'}"), expected_text="line 2: agent() (scan)"),
    EnforcementPath("workflow call with opus named", "the call", "opus", make_workflow_turn("{model: 'opus'}"), main="haiku"),
    EnforcementPath("workflow call with `inherit`", REFUSES, "refused", make_workflow_turn("{model: 'inherit'}"), expected_text="inherits"),
    EnforcementPath("workflow call with a misspelt tier", REFUSES, "refused", make_workflow_turn("{model: 'sonet'}"), expected_text="'sonet'"),
    EnforcementPath("workflow call with a role as `agentType`", FILE, "haiku", make_workflow_turn("{agentType: 'lint-fixer'}")),
    EnforcementPath("workflow call with Explore as `agentType`", REFUSES, "refused", make_workflow_turn("{agentType: 'Explore'}"), expected_text="inherits"),
    EnforcementPath("workflow call with an `inherit` file as `agentType`", REFUSES, "refused", make_workflow_turn("{agentType: 'heir'}"), expected_text="heir"),
    EnforcementPath(
        "workflow call with devops on haiku",
        REFUSES,
        "refused",
        make_workflow_turn("{agentType: 'devops', model: 'haiku'}"),
        expected_text="pass {model: 'opus'}",
    ),
    EnforcementPath("workflow call on haiku, labelled with an infra ticket", REFUSES, "refused", make_workflow_turn("{label: 'T-2', model: 'haiku'}"), expected_text="infra"),
    EnforcementPath("workflow call with computed options", DEFAULT, "sonnet", make_workflow_turn("Object.assign({})")),
    EnforcementPath("`scriptPath` with no tier", REFUSES, "refused", [c.make_tool_call("Workflow", scriptPath="unnamed.js")], expected_text="RUL-001"),
    EnforcementPath("`scriptPath` with haiku named", "the call", "haiku", [c.make_tool_call("Workflow", scriptPath="named.js")]),
    EnforcementPath("saved workflow with no tier", DEFAULT, "sonnet", [c.make_tool_call("Workflow", name="saved")]),
    EnforcementPath("forbidden sonnet, named", REFUSES, "refused", make_agent_turn(model="sonnet"), config=FORBID, expected_text='model="opus"'),
    EnforcementPath("forbidden sonnet, in a workflow", REFUSES, "refused", make_workflow_turn("{model: 'sonnet'}"), config=FORBID, expected_text="forbidden"),
    EnforcementPath("forbidden sonnet, qa", FILE, "opus", make_agent_turn("qa"), config=FORBID, main="haiku"),
    EnforcementPath("`delegate`, builder with no tier", REFUSES, "refused", make_agent_turn("backend-developer"), config=DELEGATE, expected_text="maestro delegate"),
    EnforcementPath("`delegate`, builder with opus named", "the call", "opus", make_agent_turn("backend-developer", model="opus"), config=DELEGATE),
    EnforcementPath("`delegate`, Explore", WRITES, "haiku", make_agent_turn("Explore"), config=DELEGATE),
    EnforcementPath("started in a subdirectory, Agent with no tier", WRITES, "sonnet", make_agent_turn(), cwd="src"),
    EnforcementPath("started in a subdirectory, workflow call with no tier", REFUSES, "refused", make_workflow_turn(), cwd="src", expected_text="no tier"),
    EnforcementPath("started in a subdirectory, Write to infra on sonnet", REFUSES, "refused", make_write_turn("../infra/new.tf"), main="sonnet", cwd="src", expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra on sonnet", REFUSES, "refused", make_write_turn("infra/new.tf"), main="sonnet", expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra on opus", "meets the floor", "written", make_write_turn("infra/new.tf")),
    EnforcementPath("Write to infra on `opus[1m]`", "meets the floor", "written", make_write_turn("infra/new.tf"), main="opus[1m]"),
    EnforcementPath("Write outside infra on haiku", "no floor", "written", make_write_turn("src/new.py"), main="haiku"),
    EnforcementPath("Edit in infra on sonnet", REFUSES, "refused", EDIT, main="sonnet", expected_text=TO_DEVOPS),
    EnforcementPath("NotebookEdit in infra on sonnet", REFUSES, "refused", NOTEBOOK, main="sonnet", expected_text=TO_DEVOPS),
    EnforcementPath("Write through `..` on sonnet", REFUSES, "refused", make_write_turn("src/../infra/new.tf"), main="sonnet", expected_text=TO_DEVOPS),
    EnforcementPath("Write through a symlink on sonnet", REFUSES, "refused", make_write_turn("ops/new.tf"), main="sonnet", expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra by a sonnet subagent", REFUSES, "refused", make_agent_turn(), make_write_turn("infra/new.tf"), expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra by devops, under a haiku main agent", "meets the floor", "written", make_agent_turn("devops"), make_write_turn("infra/new.tf"), main="haiku"),
    EnforcementPath("Write to infra by a haiku workflow agent", REFUSES, "refused", make_workflow_turn("{model: 'haiku'}"), make_write_turn("infra/new.tf"), expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra by a sonnet agent in a worktree", REFUSES, "refused", make_agent_turn(isolation="worktree"), make_write_turn("infra/new.tf"), expected_text=TO_DEVOPS),
    EnforcementPath("Write to infra on sonnet, with `MAESTRO_EXEMPT_MAIN=1`", "exempt", "written", make_write_turn("infra/new.tf"), main="sonnet", env={"MAESTRO_EXEMPT_MAIN": "1"}),
    EnforcementPath("the same by a subagent", REFUSES, "refused", make_agent_turn(), make_write_turn("infra/new.tf"), env={"MAESTRO_EXEMPT_MAIN": "1"}, expected_text=TO_DEVOPS),
    *(
        EnforcementPath(f"`{command}` on sonnet", REFUSES, "refused", make_bash_turn(command), main="sonnet", expected_text=TO_DEVOPS)
        for command in (
            "echo new > infra/main.tf",
            "echo new | tee -a infra/main.tf",
            "sed -i s/old/new/ infra/main.tf",
            "cp src/app.py infra/",
            "mv infra/main.tf src/",
            "cd infra && rm main.tf",
            "rm -rf infra",
        )
    ),
    EnforcementPath("`cat infra/main.tf > src/copy` on sonnet", "only reads infra", "written", make_bash_turn("cat infra/main.tf > src/copy"), main="sonnet"),
    EnforcementPath("Write to a denied path on opus", f"{REFUSES}, {DENY}", "refused", make_write_turn("vendor/new.c"), expected_text="denied"),
    EnforcementPath("`rm` in a denied path", REFUSES, "refused", make_bash_turn("rm vendor/lib.c"), expected_text="RUL-002"),
    EnforcementPath("denied command after `&&`", f"{REFUSES}, {DENY}", "refused", make_bash_turn("true && touch forbidden"), expected_text="denied"),
    EnforcementPath("denied command behind `env` and `bash -c`", REFUSES, "refused", make_bash_turn("env A=1 bash -c 'touch -a forbidden'"), expected_text="RUL-002"),
    EnforcementPath("`python3 -c` after a refused Write to infra", REFUSES, "refused", make_write_turn("infra/new.tf") + make_bash_turn("python3 -c \"open('infra/new.tf', 'w')\""), main="sonnet", expected_text="refused that file before"),
    EnforcementPath("forbidden sonnet, `claude -p --model sonnet` in a shell", REFUSES, "refused", make_bash_turn("claude -p --model sonnet hello"), config=FORBID, expected_text="model.forbid"),
    EnforcementPath("denied command, only quoted", "not the command", "written", make_bash_turn("echo 'touch forbidden' > src/note")),
    EnforcementPath("own agent file on `opusplan`", FILE, "sonnet", make_agent_turn("on-opusplan")),
    EnforcementPath("own agent file on `opusplan`, on an infra ticket", WRITES, "opus", make_agent_turn("on-opusplan", "T-2")),
    EnforcementPath("own agent file on `best`, on an infra ticket", FILE, "opus", make_agent_turn("on-best", "T-2"), main="haiku"),
    EnforcementPath("own agent file on `default`", WRITES, "sonnet", make_agent_turn("on-default")),
    EnforcementPath("forbidden sonnet, own agent file on `opusplan`", REFUSES, "refused", make_agent_turn("on-opusplan"), config=FORBID, expected_text="forbid"),
    EnforcementPath("forbidden fable, own agent file on `best`", REFUSES, "refused", make_agent_turn("on-best"), config={"model": {"forbid": ["fable"]}}, expected_text='model="opus"'),
    EnforcementPath("Write to infra on haiku, remapped to an opaque id", REFUSES, "refused", make_write_turn("infra/new.tf"), main="haiku", env={"ANTHROPIC_DEFAULT_HAIKU_MODEL": "profile/a1b2"}, expected_text="you run on haiku"),
    EnforcementPath("Write to infra on opus, remapped to an opaque id", "meets the floor", "written", make_write_turn("infra/new.tf"), env={"ANTHROPIC_DEFAULT_OPUS_MODEL": "profile/a1b2"}),
]  # fmt: skip

SONNET_FLOOR = {"model": {"floors": {"infra": "sonnet"}}}
TO_CODEX_DEVOPS = 'spawn_agent(agent_type="devops", reasoning_effort="high")'
CODEX = [
    EnforcementPath("spawn with no type and no effort", EFFORT, "medium", make_spawn_steps()),
    EnforcementPath("spawn with `fork_turns=\"none\"`", EFFORT, "medium", make_spawn_steps(fork_turns="none")),
    EnforcementPath("spawn with xhigh named", "the call", "xhigh", make_spawn_steps(reasoning_effort="xhigh")),
    EnforcementPath("spawn that names only a model", EFFORT, "medium", make_spawn_steps(model="gpt-5.5", fork_turns="none")),
    EnforcementPath("explorer", EFFORT, "medium", make_spawn_steps("explorer")),
    EnforcementPath("lint-fixer", EFFORT, "low", make_spawn_steps("lint-fixer")),
    EnforcementPath("devops, from a parent on low", FILE, "high", make_spawn_steps("devops"), main="low"),
    EnforcementPath("devops with low named", FILE, "high", make_spawn_steps("devops", reasoning_effort="low")),
    EnforcementPath("devops with xhigh named", REFUSES, "refused", make_spawn_steps("devops", reasoning_effort="xhigh"), expected_text='agent_type="default", reasoning_effort="xhigh"'),
    EnforcementPath("devops on a fable ticket", REFUSES, "refused", make_spawn_steps("devops", task_name="t_4_job"), expected_text="xhigh"),
    EnforcementPath("qa, a gate, with low named", EFFORT, "medium", make_spawn_steps("qa", reasoning_effort="low")),
    EnforcementPath("builder with high named", "the call", "high", make_spawn_steps("backend-developer", reasoning_effort="high")),
    EnforcementPath("builder on a haiku ticket", EFFORT, "low", make_spawn_steps("backend-developer", task_name="t_1_job")),
    EnforcementPath("builder on a haiku ticket in infra", EFFORT, "high", make_spawn_steps("backend-developer", task_name="t_2_job")),
    EnforcementPath("own agent file with no effort", EFFORT, "medium", make_spawn_steps("plain")),
    EnforcementPath("own agent file on low", FILE, "low", make_spawn_steps("quick")),
    EnforcementPath("own agent file on low, on an infra ticket", REFUSES, "refused", make_spawn_steps("quick", task_name="t_2"), expected_text="high"),
    EnforcementPath("older spawn tool, no effort", EFFORT, "medium", make_legacy_spawn_steps(), args=OLD_MODEL),
    EnforcementPath("older spawn tool, lint-fixer", EFFORT, "low", make_legacy_spawn_steps("lint-fixer"), args=OLD_MODEL),
    EnforcementPath("older spawn tool, qa with low named", EFFORT, "medium", make_legacy_spawn_steps("qa", reasoning_effort="low"), args=OLD_MODEL),
    EnforcementPath("older spawn tool, `fork_context`", EFFORT, "medium", make_legacy_spawn_steps(fork_context=True), args=OLD_MODEL),
    EnforcementPath("started in a subdirectory, lint-fixer", EFFORT, "low", make_spawn_steps("lint-fixer"), cwd="src"),
    EnforcementPath("ceiling of sonnet, high named", REFUSES, "refused", make_spawn_steps(reasoning_effort="high"), config=CEILING, expected_text="sonnet at most"),
    EnforcementPath("ceiling of sonnet, devops", FILE, "high", make_spawn_steps("devops"), config=CEILING),
    EnforcementPath("ceiling of sonnet, labelled `area_infra`", EFFORT, "high", make_spawn_steps(task_name="area_infra_job"), config=CEILING),
    EnforcementPath("forbidden sonnet, medium named", REFUSES, "refused", make_spawn_steps(reasoning_effort="medium"), config=FORBID, expected_text="forbid"),
    EnforcementPath("forbidden sonnet, qa", FILE, "high", make_spawn_steps("qa"), config=FORBID, main="low"),
    EnforcementPath("`delegate`, builder with no effort", REFUSES, "refused", make_spawn_steps("backend-developer"), config=DELEGATE, expected_text="maestro delegate"),
    EnforcementPath("hooks not approved, no type", "default in config.toml", "medium", make_spawn_steps(), approved=False),
    EnforcementPath("hooks not approved, qa from a parent on low", "default in config.toml", "medium", make_spawn_steps("qa"), main="low", approved=False),
    EnforcementPath("hooks not approved, lint-fixer", "default in config.toml", "medium", make_spawn_steps("lint-fixer"), approved=False),
    EnforcementPath("hooks not approved, devops from a parent on low", FILE, "high", make_spawn_steps("devops"), main="low", approved=False),
    EnforcementPath("patch that adds to infra on medium", REFUSES, "refused", [x.make_add_file_call("infra/new.tf")], main="medium", expected_text=TO_CODEX_DEVOPS),
    EnforcementPath("patch that adds to infra on high", "meets the floor", "written", [x.make_add_file_call("infra/new.tf")]),
    EnforcementPath("patch that adds to infra, no effort set", REFUSES, "refused", [x.make_add_file_call("infra/new.tf")], main="", expected_text=TO_CODEX_DEVOPS),
    *(
        EnforcementPath(f"patch that {does} infra on medium", REFUSES, "refused", [x.make_patch_call(hunks)], main="medium", expected_text=TO_CODEX_DEVOPS)
        for does, hunks in {
            "updates in": "*** Update File: infra/main.tf\n@@\n-old\n+new",
            "deletes in": "*** Delete File: infra/main.tf",
            "moves into": "*** Update File: src/app.py\n*** Move to: infra/app.py\n@@\n-old\n+new",
        }.items()
    ),
    EnforcementPath("patch to infra by a child on medium", REFUSES, "refused", make_spawn_steps(), [x.make_add_file_call("infra/new.tf")], expected_text=TO_CODEX_DEVOPS),
    EnforcementPath("patch to infra by devops, under a parent on low", "meets the floor", "written", make_spawn_steps("devops"), [x.make_add_file_call("infra/new.tf")], main="low"),
    EnforcementPath("`echo new > infra/main.tf` on medium", REFUSES, "refused", [x.make_shell_call("echo new > infra/main.tf")], main="medium", expected_text=TO_CODEX_DEVOPS),
    EnforcementPath("`rm main.tf` with `workdir` infra on medium", REFUSES, "refused", [x.make_shell_call("rm main.tf", workdir="infra")], main="medium", expected_text=TO_CODEX_DEVOPS),
    EnforcementPath("`cat infra/main.tf > src/copy` on medium", "only reads infra", "written", [x.make_shell_call("cat infra/main.tf > src/copy")], main="medium"),
    EnforcementPath("patch to a denied path on high", REFUSES, "refused", [x.make_add_file_call("vendor/new.c")], expected_text="RUL-002"),
    EnforcementPath("denied command after `&&`, hooks not approved", DENY, "refused", [x.make_shell_call("true && touch forbidden")], approved=False, expected_text="RUL-002"),
    EnforcementPath("devops with a small model named", REFUSES, "refused", make_spawn_steps("devops", model="gpt-5.6-luna", fork_turns="none"), expected_text="ranks as haiku"),
    EnforcementPath("lint-fixer with a small model named", EFFORT, "low", make_spawn_steps("lint-fixer", model="gpt-5.6-luna", fork_turns="none")),
    EnforcementPath("patch to infra by a child on a small model at high", REFUSES, "refused", make_spawn_steps(model="gpt-5.6-luna", reasoning_effort="high", fork_turns="none"), [x.make_add_file_call("infra/new.tf")], expected_text="you run on haiku"),
    EnforcementPath("patch under a sonnet floor, no effort set, on a model whose default is low", REFUSES, "refused", [x.make_add_file_call("infra/new.tf")], main="", config=SONNET_FLOOR, expected_text="you run on haiku"),
    EnforcementPath("the same on a model whose default is medium", "meets the floor", "written", [x.make_add_file_call("infra/new.tf")], main="", config=SONNET_FLOOR, args=("-m", "gpt-5.6-terra")),
]  # fmt: skip
