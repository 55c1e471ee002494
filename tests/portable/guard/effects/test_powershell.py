import pytest


@pytest.mark.parametrize(
    ("command", "is_refused"),
    [
        ("cd src\\; git push -f", True),
        ('git commit -m "a `"b`""; git push -f', True),
        ("git push `\n  --force", True),
        ("rm infra\\net.tf", True),
        ("Set-Content infra\\main.tf new", True),
        ("Get-Content infra\\main.tf | Select-String old", False),
        ('git commit -m "never `"git push -f`""', False),
    ],
)
def test_powershell_command_is_parsed_with_its_escapes_and_cmdlets(sonnet, command, is_refused):
    assert sonnet.write_file("infra/main.tf") == "refused"
    assert bool(sonnet.send_event("PreToolUse", "PowerShell", {"command": command}).returncode) == is_refused
