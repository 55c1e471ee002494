import random

from maestro_gen.portable.rules.path_patterns import DirectoryMatcher, matches_patterns


def matches_by_directory(pattern, path):
    *directories, name = path.split("/")
    matcher = DirectoryMatcher.for_root([pattern])
    for directory in directories:
        matcher = matcher.enter_directory(directory)
    return matcher.matches_file(name)


def test_patterns_random_input_agree_with_git_check_ignore(empty_project):
    """git itself is the reference, on seeded patterns and paths."""
    generator = random.Random(7)
    names, globs = ["a", "b", "a.tf", "x y"], ["a", "b", "*", "**", "*.tf", "?", "[ab]", "[!a]", "x y"]
    paths = sorted({"/".join(generator.choices(names, k=generator.randint(1, 4))) for _ in range(150)})
    empty_project.run_git("init", "-q")
    match_count = 0
    for _ in range(200):
        pattern = generator.choice(["", "", "/"]) + "/".join(generator.choices(globs, k=generator.randint(1, 3)))
        pattern += generator.choice(["", "", "/"])
        empty_project.write(".gitignore", pattern + "\n")
        ignored = empty_project.run("git", "check-ignore", "-z", "--stdin", input="\0".join(paths), status=None).stdout
        assert [path for path in paths if matches_patterns([pattern], path)] == ignored.split("\0")[:-1], pattern
        assert [path for path in paths if matches_by_directory(pattern, path)] == ignored.split("\0")[:-1], pattern
        match_count += bool(ignored)
    assert match_count > 150


def test_patterns_later_negation_excludes_path():
    assert matches_patterns(["infra/**", "!*.md"], "infra/main.tf")
    assert not matches_patterns(["infra/**", "!*.md"], "infra/README.md")
