"""maestro as users get it: a git repository of this checkout's files, installed outside the checkout."""

import shutil
import sys

from harness.project import SampleProject
from harness.scripted import CHECKOUT, get_installed_path

SHIPPED = [
    "generator",
    "templates",
    "copier.yml",
    "pyproject.toml",
    "hatch_build.py",
    "README.md",
    ".gitignore",
    ".pre-commit-hooks.yaml",
]


class ReleaseRepository(SampleProject):
    def __init__(self, directory, released=None):
        """`released` is a commit of this repository to start at, in place of the checkout's files."""
        super().__init__(directory / "maestro", directory / "home")
        wheels = str(get_installed_path("wheels/.installed").parent)
        self.offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "UV_OFFLINE": "1", "UV_FIND_LINKS": wheels}
        self.env |= self.offline | {"UV_PYTHON": sys.executable}
        self.url = f"git+file://{self.root}"
        if released:
            self.run("git", "clone", "-q", "--no-checkout", CHECKOUT, self.root, cwd=directory)
            self.run_git("checkout", "-q", "-B", "main", released)
        else:
            self.root.mkdir()
            self.publish()

    def publish(self):
        """Commit this checkout's files."""
        for name in SHIPPED:
            if (CHECKOUT / name).is_dir():
                shutil.rmtree(self / name, ignore_errors=True)
                shutil.copytree(CHECKOUT / name, self / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(CHECKOUT / name, self / name)
        self.commit()

    def build_wheel(self):
        self.run("uv", "build", "-q", "--wheel", "--no-index", "-o", self.home / "dist")
        return next((self.home / "dist").glob("*.whl"))

    def install(self, name, source):
        """The `maestro` command of a new `uv tool install`."""
        tools = self.home / name
        tool_variables = {"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": str(tools / "bin")}
        self.run("uv", "tool", "install", "-q", "--reinstall", "--no-index", source, env=tool_variables, cwd=self.home)
        return tools / "bin/maestro"
