from maestro_gen.execution.jobs.model import ProcessCommand


def check_prerequisites(root):
    """It needs no trust."""


def build_command(job):
    return ProcessCommand(["toy", job.target.model], job.prompt)


def parse_line(job, line, result):
    result.text = line.strip()


def finalize_result(job, result):
    """The last line is the answer."""
