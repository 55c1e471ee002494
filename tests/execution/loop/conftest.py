import pytest


class LoopDriver:
    def __init__(self, project):
        self.project, self.directory = project, project / "maestro/loop"

    def write_report(self, name, content=None, **report):
        self.project.write(f"maestro/loop/pending/{name}.json", {"job": name, **report} if content is None else content)

    def run_cycle(self, *flags, **options):
        return self.project.run_json("loop", *flags, **options)

    def read_lines(self, name):
        return (self.directory / name).read_text().splitlines()

    def list_files(self, subdirectory):
        return sorted(path.name for path in (self.directory / subdirectory).iterdir())

    def read_notes(self):
        return {path.name: path.read_bytes() for path in self.directory.glob("*.md")}


@pytest.fixture
def loop(project):
    return LoopDriver(project)
