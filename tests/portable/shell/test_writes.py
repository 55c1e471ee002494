import os
import random
import shutil
import subprocess
import sys

import pytest

from maestro_gen.portable.shell.read_only import is_read_only_script
from maestro_gen.portable.shell.writes import find_written_paths

FILES = ["a", "b", "infra/x", "infra/y.tf", "infra/.env", "infra/sub/z", "src/m", "home/h"]
INFRA = "infra/x infra/y.tf infra/.env infra/sub/z"
PATCH = "*** Begin Patch\n*** Update File: infra/x\n*** Move to: infra/n\n@@\n-rm a\n+b > c\n*** End Patch"

# A command, and the files that it changes.
WRITES = [
    ("echo hi > infra/x", "infra/x"),
    ("echo hi>>infra/x 2>&1", "infra/x"),
    (">| infra/x", "infra/x"),
    ("echo hi &> a; echo hi &>> b", "a b"),
    ("cat a 2>infra/n >&2", "infra/n"),
    ("echo hi >& infra/x", "infra/x"),
    ("{ echo hi; } > a; (cd src; echo hi) > b", "a b"),
    ("cat > infra/x <<EOF\nit's > a\nEOF\nrm b", "infra/x b"),
    ("cat <<-A <<'B' > a\n\tA\n$(rm b)\nB\nrm src/m", "a src/m"),
    ("cat <<EOF\n$(rm a)\nEOF", "a"),
    ("echo hi | tee -a infra/x b > /dev/null", "infra/x b"),
    ("echo hi | tee >(cat > a) | cat", "a"),
    ("sed -i s/o/n/ infra/x a", "infra/x a"),
    ("sed -Ei -e s/o/n/ -e 's/a/b/' infra/x", "infra/x"),
    ("sed --in-place --expression=s/o/n/ infra/x", "infra/x"),
    ('sed "s/$USER_NAME./n/" infra/x -i', "infra/x"),
    ("cd infra; sed -e s/o/n/ -i .env", "infra/.env"),
    ("sed -n '1w infra/x' a", "infra/x"),
    ("sed -e 's|o|n|gw infra/x' -e '/w a/,$ W b' a", "infra/x b"),
    ("sed --in-pl s/[/]/n/ infra/x; sort -ro a b; git diff --output src/m", "infra/x a src/m"),
    ("flock a bash -c 'echo x > infra/x'; flock -w 1 a -c 'rm b'; env -S 'rm src/m'", "infra/x b src/m"),
    ("find a -exec cat {} \\; -exec rm b \\;", "b"),
    ("echo $(( $(rm a) + 1 ))", "a"),
    ("perl -pi -e s/o/n/ infra/x", "infra/x"),
    ("perl -0777 -i -Mstrict -pe s/o/n/ a b", "a b"),
    ("cp a infra/n", "infra/n"),
    ("cp a src/m infra", "infra/a infra/m"),
    ("cp -vt infra a; cp --target-directory=src b", "infra/a src/b"),
    ("cp -r src infra/; cp -a src new", "infra/src/m new/m"),
    ("cp -R src/. infra", "infra/m"),
    ("cp -rT src infra", "infra/m"),
    ("cp --parents src/m infra", "infra/src/m"),
    ("mkdir -p infra/new && cp a infra/new", "infra/new/a"),
    ("install -m 644 a infra/n", "infra/n"),
    ("ln -s ../a infra/n; cd src; ln -s ../b", "infra/n src/b"),
    ("mv infra/x n; mv a infra", "infra/x n a infra/a"),
    ("mv src infra/new", "src/m infra/new/m"),
    ("rm -f -- infra/x; unlink a", "infra/x a"),
    ("rm -rf infra", INFRA),
    ("rm infra/*", "infra/x infra/y.tf"),
    ("rm */*.t? 'infra'/[w-x] */sub/z", "infra/y.tf infra/x infra/sub/z"),
    ("touch infra/{n,o{1,2}}.tf {c}", "infra/n.tf infra/o1.tf infra/o2.tf {c}"),
    ("touch infra/[id].tsx 'infra/*' \"{a,b}\"", "infra/[id].tsx infra/* {a,b}"),
    ("touch -r a -d tomorrow infra/x; truncate -s 0 b", "infra/x b"),
    ("dd if=a of=infra/x", "infra/x"),
    ("git rm -q infra/x; git -C src mv m n", "infra/x src/m src/n"),
    ("true && rm a || true\nrm b & wait", "a b"),
    ("cd infra && rm x; cd ..; rm a", "infra/x a"),
    ("(cd infra; rm x); rm a", "infra/x a"),
    ("cd infra | cat; echo $(cd src); rm a", "a"),
    ("pushd infra; rm x; popd; cd src; cd -; rm a", "infra/x a"),
    ('echo "$(rm a)" `rm b` ${X:-$(rm src/m)}', "a b src/m"),
    ("if true; then rm a; fi; for i in 1; do rm b; done", "a b"),
    ("while ! rm a; do :; done; for ((i=0; i<1; i++)); do rm b; done", "a b"),
    ("(cd infra; case q in p) :;; (q|r) rm x;; esac; rm y.tf); rm a", "infra/x infra/y.tf a"),
    ("[[ b > a ]] && rm a", "a"),
    ("f() { rm a; }; f; function g { rm b; }; g", "a b"),
    ("A=1 B='x y' env -u C D=2 rm a; command rm b; env -C src rm m", "a b src/m"),
    ("time timeout 5 nice -n 1 /bin/rm a", "a"),
    ("bash -c 'cd infra; sh -ec \"rm x\"'; eval 'rm a'", "infra/x a"),
    ("bash <<'EOF'\nrm infra/*.tf\nEOF", "infra/y.tf"),
    ("\\rm in\"fra\"/'x' \\\n  $'a' # b", "infra/x a"),
    ('rm ~/h "$PWD/a" ${PWD}/b "$(pwd)"/src/m; touch $HOME/n', "home/h a b src/m home/n"),
]

# Other systems' spellings, and programs that a test must not or can't run.
WRITES_NOT_RUN = [
    ("sed -i '' s/o/n/ infra/x", "infra/x"),
    ("sed -i '' -e s/o/n/ infra/x", "infra/x"),
    ("sed -i .bak s/o/n/ infra/x; sed -i.bak s/o/n/ a; perl -pi.bak -e 1 b", "infra/x a b"),
    ("git diff > infra/$name.diff; cp $X infra; cd infra; touch $X.tf", "infra/$VAR.diff infra/$VAR"),
    ("Set-Content -Value b -Path a; Copy-Item b -Force infra/x; Remove-Item src/m -WhatIf", "a infra/x"),
    ("watch -n 1 'rm a'; rtk rm b", "a b"),
    ("sudo -u root -E tee infra/x", "infra/x"),
    ("zsh -lc 'rm a'; bash -o pipefail -lc \"echo $X > b\"", "a b"),
    ('cd "$X"; rm a ~/h; cd sub; rm b $PWD/b', "home/h"),
    ('rm "$X" a $X/b $(which b); cp $X/m infra; mv b "$X"', "a infra/m b"),
    (f"apply_patch <<'EOF'\n{PATCH}\nEOF", "infra/x infra/n"),
    (f"cd src && apply_patch '{PATCH}'", "src/infra/x src/infra/n"),
    (f"cat <<EOF | apply_patch\n{PATCH}\nEOF", "infra/x infra/n"),
    (f"apply_patch \"$(cat <<'EOF'\n{PATCH}\nEOF\n)\"", "infra/x infra/n"),
]

READS = [
    "cat infra/x",
    "cat < infra/x",
    "cat <<< 'rm infra/x'",
    "cat infra/x > /dev/null 2>&1",
    "cat infra/x >&2 3>&- 4<&0",
    "cat infra/x | tee",
    "tee < infra/x",
    "diff <(cat infra/x) <(sort a)",
    "ls -R infra/*",
    "grep '>' infra/x",
    'grep ">" infra/x',
    "grep \\> infra/x",
    "grep -i rm infra/x",
    "awk '$1 > 2' infra/x",
    "find infra -name rm",
    'echo "rm infra/x"',
    "echo rm infra/x",
    "echo then rm infra/x",
    "echo a \\; rm infra/x",
    "echo a \\\nrm infra/x",
    "echo '$(rm infra/x)' '`rm a`'",
    'echo "\\$(rm infra/x) \\`rm a\\` \\" > b"',
    "echo $'it\\'s > infra/x'",
    'echo "$(echo ") > infra/x")"',
    "echo ${X:-a > infra/x} ${X:-\"} > a\"} ${X:-'} > b'}",
    "echo $# '\nrm infra/x'",
    "echo hi # > infra/x",
    "# it's; rm infra/x",
    "cat <<EOF\nrm infra/x\n EOF\necho > a\nEOF",
    "cat <<'EOF'\n$(rm infra/x) `rm a`\nEOF",
    "cat <<\\EOF\n$(rm infra/x)\nEOF",
    "cat <<-EOF | cat\n\trm infra/x\n\tEOF",
    f"cat <<EOF\n{PATCH}\nEOF",
    "git commit -m 'rm infra/x; a > b'",
    'git commit -m "$(cat <<\'EOF\'\nDon\'t (ever) "rm" a)\n\nrm infra/x > a\nEOF\n)"',
    "git rm --cached infra/x",
    "git rm -rn infra",
    "git mv --dry-run infra/x n",
    "git log --grep rm infra/x",
    "git diff -- infra/x",
    "[[ a > infra/x ]]",
    "if [[ -f a && ( b > infra/x ) ]]; then :; fi",
    "[ a \\> infra/x ]",
    "echo $((a > b)) $(( (1) >> 2 )) $[a > b]",
    "((a > b))",
    "list=(rm infra/x\nrm a)",
    "X='rm infra/x'",
    "for word in rm infra/x; do echo $word; done",
    "case q in a) :;; rm | tee) :;; esac",
    "sed -n 1p infra/x",
    "sed -e s/i/-i/ infra/x",
    "sed -es/i/j/ infra/x",
    "sed --silent p infra/x",
    "sed -n '/w a/p; s/x/w b/; y/w/e/; 1a w infra/x' a",
    "perl -ne print infra/x",
    "perl -Mstrict -Ilib -ne print infra/x",
    "dd if=infra/x",
    "cp infra/x",
    "cp infra src",
    "cp infra/x /dev/null",
    "rm -f infra/*.bak ''",
    "rm infra",
    "rm --help infra/x",
    "command -v rm infra/x",
    "bash -c 'echo rm infra/x' rm a",
    "bash -nc 'rm infra/x'",
    "bash -c cat <<EOF\nrm infra/x\nEOF",
    "alias wipe='rm infra/x'",
    "echo > infra/*",
]

needs_gnu_tools = pytest.mark.skipif(
    sys.platform != "linux" or not all(map(shutil.which, ["bash", "git", "perl"])), reason="needs GNU's tools"
)


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in FILES:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old\n")
        os.utime(path, (1, 1))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path


def list_written_files(command, root):
    return {os.path.relpath(path, root) for path in find_written_paths(command, str(root)) if not os.path.isdir(path)}


def list_files_changed_by_bash(command, root):
    def run_script(script):
        env = {"PATH": os.environ["PATH"], "HOME": str(root / "home")}
        subprocess.run(["bash", "-c", script], cwd=root, env=env, input=b"", capture_output=True, timeout=30)

    def take_snapshot():
        names = (path.relative_to(root) for path in root.rglob("*") if not path.is_dir())
        return {(str(name), (root / name).lstat().st_mtime_ns) for name in names if name.parts[0] != ".git"}

    if "git " in command:
        run_script("git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start")
    before = take_snapshot()
    run_script(command)
    return {name for name, _ in before ^ take_snapshot()}


@pytest.mark.parametrize(("command", "files"), WRITES + WRITES_NOT_RUN)
def test_find_written_paths_writing_command_lists_its_files(command, files, root):
    new_directories = {"new", "infra/new", "infra/src"}
    assert list_written_files(command, root) - new_directories == set(files.split())


@pytest.mark.parametrize("command", READS)
def test_find_written_paths_reading_command_lists_nothing(command, root):
    assert list(find_written_paths(command, str(root))) == []


@needs_gnu_tools
@pytest.mark.parametrize(("command", "files"), WRITES + [(command, "") for command in READS])
def test_case_tables_run_in_bash_change_listed_files(command, files, root):
    assert list_files_changed_by_bash(command, root) == set(files.split())


@pytest.mark.parametrize(
    "command",
    [
        *["sed -n 1wa b", "sed '1e rm a' b", "sed s/a/b/e c", "sed -f script a", 'sed "$script" a', "xargs sed"],
        *["sort --out=a b", "sort --compress-program=./x a", "rg --pre ./x a", "file -C -m a", "less -o a", "tree -R"],
        *["awk -o 1", "awk '@include \"inplace\"; 1' a", 'awk "$program" a', "find . -exec cat {} + -exec ./x {} +"],
        *["git grep -O./x a", "git -c diff.external=./x diff", "GIT_EXTERNAL_DIFF=./x git diff", "PATH=. cat a"],
        *["./test", "scripts/sort a", "python3 -m test", "uv run cat a", "env time -o a ls", "env -S./x", "nohup ls"],
    ],
)
def test_is_read_only_script_command_that_can_write_is_false(command):
    assert not is_read_only_script(command)


@pytest.mark.parametrize(
    "command",
    [
        *["sed -n '1,20p;/a\\/w b/I{=;q}' a", "sed -e 's#a/w #b#2' -e '$!d' a", "sort -k 2 -t o a", "rg -n --pretty a"],
        *["git -C a --no-pager log --oneline -c", "git grep -c a", "LC_ALL=C /usr/bin/grep a b", "awk -F: 1 a"],
        *["find . -name '*.py' -exec cat {} + | xargs -n 1 wc", "timeout 5 bash -c 'cat a'", "command -v rm", "a=1"],
    ],
)
def test_is_read_only_script_read_only_command_is_true(command):
    assert is_read_only_script(command)


def test_find_written_paths_dot_segments_are_not_resolved():
    assert list(find_written_paths("cd ../b; touch ./c /d/../e 'f g'", "/a")) == [
        "/a/../b/./c",
        "/d/../e",
        "/a/../b/f g",
    ]


def test_find_written_paths_removed_symlink_excludes_its_target(root):
    (root / "link").symlink_to("infra")
    assert list(find_written_paths("rm -rf link", str(root))) == [str(root / "link")]


def test_find_written_paths_truncated_directory_keeps_its_siblings(root):
    for number in range(4100):
        (root / "src" / str(number)).touch()
    files = list_written_files("rm -r src infra", root)
    assert set(INFRA.split()) < files
    assert len(files) < 4100


FUZZ_TOKENS = [
    *"()[]{}`'\"\\,;&|<>$#*?~=-/ \n\té\0\ud800",
    *["$(", "${", "$((", "<<", "<<E\n", "\nE\n", "[[ ", " ]]", "case a in ", ";;", "$PWD", "infra", " a ", "[z-a]"],
    *[f"\n{name} " for name in ["rm -r", "cp -r", "mv", "ln -n", "sed -i", "perl -i", "git rm", "git", "cd", "env -C"]],
    *[f"\n{name} " for name in ["bash -c", "eval", "popd", "mkdir", "apply_patch", "timeout", "install", "cat"]],
]


def test_find_written_paths_random_text_gives_absolute_paths(root):
    rng = random.Random(3)
    for _ in range(5000):
        # No word starts at the file system's root, so that only the test's own directory is listed.
        command = "".join(rng.choices(FUZZ_TOKENS, k=rng.randrange(25))).replace("/", "infra/")
        assert all(os.path.isabs(path) and "\0" not in path for path in find_written_paths(command, str(root))), command


@pytest.mark.parametrize("piece", ["$(", "( ", '"${', "a=(", "<(", "eval ", "env ", "{a,b}", "cd a;", "cat <<E\n$("])
def test_find_written_paths_deep_nesting_keeps_earlier_commands(piece, root):
    assert list_written_files("rm a; " + piece * 5000, root) == {"a"}
