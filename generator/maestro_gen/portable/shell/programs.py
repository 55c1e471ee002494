"""The options of known programs, as data, and a parser for their command lines."""

from __future__ import annotations


class ParsedArguments:
    """`words`, split as getopt_long would.

    `value_options` lists the options that take a value, and `attached_letters` those that take only an attached
    value. With `stops_at_operand`, the first operand ends the options.
    """

    def __init__(
        self, words: list[str], value_options: str = "", attached_letters: str = "", stops_at_operand: bool = False
    ) -> None:
        self.options: list[tuple[str, str]] = []  # each name with its value
        self.operands: list[str] = []
        takes_value, remaining = value_options.split(), iter(words)
        for word in remaining:
            if word == "--":
                self.operands.extend(remaining)
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.options.append((name, next(remaining, "") if name in takes_value and not equals else value))
            elif word.startswith("-") and word != "-":
                for end, letter in enumerate(word[1:], 2):
                    name, is_optional = f"-{letter}", letter in attached_letters
                    if is_optional or name in takes_value:
                        self.options.append((name, word[end:] or ("" if is_optional else next(remaining, ""))))
                        break
                    self.options.append((name, ""))
            else:
                self.operands += [word, *remaining] if stops_at_operand else [word]
        if self.has_option("--help", "--version"):
            self.operands.clear()

    def list_values(self, *names: str) -> list[str]:
        """List the values of the options `names`, in order. A long option may be abbreviated."""
        return [
            value
            for option, value in self.options
            if option in names or (option.startswith("--") and any(name.startswith(option) for name in names))
        ]

    def has_option(self, *names: str) -> bool:
        return bool(self.list_values(*names))

    def get_value(self, *names: str) -> str:
        return "".join(self.list_values(*names)[-1:])


class ProgramSpec:
    """Each list of options or words is one string, separated by spaces."""

    def __init__(
        self,
        value_options: str = "",  # the options that take a value
        *,
        command_index: int | None = None,  # for a wrapper: the index of the operand that starts the wrapped command
        script_options: str = "",  # their value is a shell script
        directory_options: str = "",  # their value is the working directory
        writing_options: str | None = None,  # without these it writes and runs nothing; None if it may do so anyway
        inert_options: str = "",  # with one of these it only prints: a dry run, a listing or its help
        inert_subcommands: str = "",  # likewise
        equivalent_flags: str = "",  # `-D=-d,-f` says that -D means -d and -f
        alias_of: str = "",  # an identical command
        implies: str = "",  # a command whose denial also denies this one
        builtins: str = "",  # for a package manager: any other subcommand names a script or an installed program
        has_goals: bool = False,  # the operands are goals, which all run, in any order
    ) -> None:
        self.value_options = f"{value_options} {script_options} {directory_options}"
        self.script_options, self.directory_options = script_options.split(), directory_options.split()
        self.writing_options = None if writing_options is None else writing_options.split()
        self.inert_options, self.inert_subcommands = inert_options.split(), inert_subcommands.split()
        pairs = (pair.split("=") for pair in equivalent_flags.split())
        self.equivalent_flags = {flag: meaning.split(",") for flag, meaning in pairs}
        self.alias_of, self.implies, self.builtins = alias_of, implies, builtins.split()
        self.command_index, self.has_goals = command_index, has_goals

    def parse_arguments(self, words: list[str]) -> ParsedArguments:
        return ParsedArguments(words, self.value_options)

    def parse_leading_options(self, words: list[str]) -> ParsedArguments:
        return ParsedArguments(words, self.value_options, stops_at_operand=True)


_PYTHON_OPTIONS = "-p -w --python --with --from --project --package --group --extra --env-file --spec"
_NODE_OPTIONS = "-p -C -F --package --workspace --filter --dir --prefix --cwd"
_NODE_BUILTINS = "add audit config deploy dlx exec i init install link list ls pack publish remove rm run version"
_FORCE, _DRY_RUN = "--force=-f", "-n --dry-run"

# A key is a comma-separated list, whose items are a program, or a program and its subcommand.
_SPECS = {
    # Programs that only read.
    ":, [, basename, cat, cd, cmp, cut, date, diff, dirname, du, echo, exit, export, false, for, grep, head, id,"
    "jq, ls, md5sum, mkdir, nl, popd, printenv, printf, ps, pushd, pwd, read, readlink, realpath, seq, set,"
    "sha256sum, sleep, stat, tail, test, tr, true, type, uname, unset, wc, which, whoami,"
    "get-childitem, get-content, get-item, select-string, test-path": ProgramSpec(writing_options=""),
    "awk": ProgramSpec(
        "-F -v",
        writing_options="-f -i -E -l -o -p -d -D -W --file --include --exec --load --pretty-print --profile"
        " --dump-variables --debug",
    ),
    "file": ProgramSpec(writing_options="-C --compile"),
    "find": ProgramSpec(writing_options="-delete -fls -fprint -fprint0 -fprintf"),  # -exec is a step of its own
    "rg": ProgramSpec(writing_options="--pre --hostname-bin"),
    "sed": ProgramSpec("-e -f -l --expression --file --line-length", writing_options="-i -I -f --in-place --file"),
    "sort": ProgramSpec("-k -o -S -t -T --output", writing_options="-o --output --compress-program"),
    "tree": ProgramSpec(writing_options="-o -R"),
    "git blame, git cat-file, git describe, git diff, git log, git ls-files, git ls-tree, git rev-list,"
    "git rev-parse, git shortlog, git show, git status": ProgramSpec(writing_options="--output --ext-diff"),
    "git grep": ProgramSpec("-e", writing_options="-O --open-files-in-pager"),
    # Wrappers.
    "builtin, busybox, chronic, setsid, unbuffer": ProgramSpec(command_index=0, writing_options=""),
    "bundle exec, nohup, rtk, rtk proxy, rtk err, rtk test, corepack": ProgramSpec(command_index=0),
    "chrt, taskset, direnv exec, rustup run": ProgramSpec(command_index=1),
    "uvx, uv run, poetry run, pipenv run, pipx run, pdm run": ProgramSpec(
        _PYTHON_OPTIONS, command_index=0, directory_options="--directory"
    ),
    "npx, npm exec": ProgramSpec(f"{_NODE_OPTIONS} -w", command_index=0, script_options="-c --call"),
    "bunx, bun x, pnpm exec, pnpm dlx, yarn exec, yarn dlx": ProgramSpec(_NODE_OPTIONS, command_index=0),
    "caffeinate": ProgramSpec("-t -w", command_index=0),
    "command": ProgramSpec(command_index=0, writing_options="", inert_options="-v -V"),
    "conda run": ProgramSpec("-n -p --name --prefix", command_index=0),
    "doas": ProgramSpec("-u", command_index=0, writing_options=""),
    "env": ProgramSpec(
        "-u --unset",
        command_index=0,
        script_options="-S --split-string",
        directory_options="-C --chdir",
        writing_options="",
    ),
    "exec": ProgramSpec("-a", command_index=0, writing_options=""),
    "flock": ProgramSpec("-w -E --wait --timeout --conflict-exit-code", command_index=1, script_options="-c --command"),
    "ionice": ProgramSpec("-c -n --class --classdata", command_index=0, writing_options=""),
    "nice": ProgramSpec("-n --adjustment", command_index=0, writing_options=""),
    "script": ProgramSpec(command_index=1, script_options="-c --command"),
    "stdbuf": ProgramSpec("-i -o -e", command_index=0, writing_options=""),
    "su": ProgramSpec("-s --shell", command_index=1, script_options="-c --command"),
    "sudo": ProgramSpec(
        "-u -g -h -p -C -T -U --user --group --prompt",
        command_index=0,
        directory_options="-D --chdir",
        writing_options="-e --edit",
        inert_options="-l -v --list --validate",
    ),
    "time": ProgramSpec("-f -o --format --output", command_index=0, writing_options="-o --output"),
    "timeout": ProgramSpec("-k -s --kill-after --signal", command_index=1, writing_options=""),
    "xargs": ProgramSpec(
        "-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter", command_index=0, writing_options=""
    ),
    # Programs that rulings often deny.
    "rm": ProgramSpec(equivalent_flags=f"{_FORCE} --recursive=-r -R=-r"),
    "git": ProgramSpec("-C -c --git-dir --work-tree --namespace --config-env"),
    "git add": ProgramSpec(equivalent_flags=f"{_FORCE} --all=-A", inert_options=_DRY_RUN),
    "git branch": ProgramSpec(equivalent_flags=f"{_FORCE} --delete=-d -D=-d,-f"),
    "git checkout": ProgramSpec("-b -B --orphan", equivalent_flags=_FORCE),
    "git clean": ProgramSpec("-e --exclude", equivalent_flags=_FORCE, inert_options=_DRY_RUN),
    "git commit": ProgramSpec(
        "-m -F -C -c -t --message --file --author --date --fixup --squash --trailer --template",
        equivalent_flags="--no-verify=-n --all=-a --message=-m",
        inert_options="--dry-run",
    ),
    "git push": ProgramSpec("-o --push-option", equivalent_flags=f"{_FORCE} --delete=-d", inert_options=_DRY_RUN),
    "git restore": ProgramSpec("-s --source", equivalent_flags="--staged=-S --worktree=-W"),
    "git rm": ProgramSpec(equivalent_flags=_FORCE, inert_options=_DRY_RUN),
    "git stash": ProgramSpec("-m --message", inert_subcommands="list show"),
    "git switch": ProgramSpec("-c -C --create --force-create --orphan", equivalent_flags=_FORCE),
    "git tag": ProgramSpec("-m --message", equivalent_flags=f"{_FORCE} --delete=-d", inert_options="-l --list"),
    "git worktree": ProgramSpec(equivalent_flags=_FORCE, inert_subcommands="list"),
    "cargo, rsync": ProgramSpec(inert_options=_DRY_RUN),
    "helm, kubectl, pip, poetry, uv, npm install, npm publish, npm unpublish, pnpm publish, bun publish": ProgramSpec(
        inert_options="--dry-run"
    ),
    "docker compose": ProgramSpec(equivalent_flags="--volumes=-v", inert_options="--dry-run"),
    "docker-compose": ProgramSpec(alias_of="docker compose"),
    "gradle": ProgramSpec("-p -x --project-dir --exclude-task", inert_options="-m --dry-run", has_goals=True),
    "gradlew": ProgramSpec(alias_of="gradle"),
    "make": ProgramSpec("-C -f -I -o -W --directory --file", inert_options=f"{_DRY_RUN} --just-print", has_goals=True),
    "mvn": ProgramSpec("-f -P -pl -rf --file --projects", has_goals=True),
    "mvnw": ProgramSpec(alias_of="mvn"),
    "npm": ProgramSpec(f"{_NODE_OPTIONS} -w"),
    "npm add, npm i": ProgramSpec(alias_of="npm install"),
    "npm run-script": ProgramSpec(alias_of="npm run"),
    "npm start": ProgramSpec(alias_of="npm run start"),
    "npm t, npm test": ProgramSpec(alias_of="npm run test"),
    "bun, pnpm, yarn": ProgramSpec(_NODE_OPTIONS, builtins=_NODE_BUILTINS),
    "pip3": ProgramSpec(alias_of="pip"),
    "pnpm i": ProgramSpec(alias_of="pnpm install"),
    "terraform, tofu": ProgramSpec(inert_options="-h"),
    "uv pip": ProgramSpec(implies="pip", inert_options="--dry-run"),
}
PROGRAMS = {key.strip(): spec for keys, spec in _SPECS.items() for key in keys.split(",")}
UNKNOWN_PROGRAM = ProgramSpec()


def find_program_spec(program: str, words: list[str]) -> tuple[str, ProgramSpec, list[str]]:
    """Return a command's key in PROGRAMS, its spec, and `words` without the subcommand if the key includes that."""
    index = find_subcommand_index(program, words)
    key = " ".join([program, *words[index : index + 1]])
    if key != program and (key in PROGRAMS or program == "git"):
        global_options = [] if program == "git" else words[:index]  # git's have other meanings after the subcommand
        return key, PROGRAMS.get(key, UNKNOWN_PROGRAM), global_options + words[index + 1 :]
    return program, PROGRAMS.get(program, UNKNOWN_PROGRAM), words


def find_subcommand_index(program: str, words: list[str]) -> int:
    """Return the index of the first operand in `words`, or `len(words)` if there is none."""
    return len(words) - len(PROGRAMS.get(program, UNKNOWN_PROGRAM).parse_leading_options(words).operands)
