"""Options that several commands share."""

from typing import Annotated

from typer import BadParameter, Option

RepeatedValues = list[str] | None


def reject_empty(value: str | RepeatedValues) -> str | RepeatedValues:
    """Option callback that keeps an unset shell variable from being treated as an omitted option."""
    if "" in (value if isinstance(value, list) else [value]):
        raise BadParameter("it is empty; give it a value, or omit it")
    return value


JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ForceOption = Annotated[bool, Option("--force", help="Overwrite what maestro did not write, after saving a copy.")]
SourceOption = Annotated[str | None, Option(metavar="URL", help="The git URL of maestro's repository, for updates.")]
AllProjectsOption = Annotated[
    str | None, Option("--all", metavar="DIR", callback=reject_empty, help="Process every project under DIR.")
]
