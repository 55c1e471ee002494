"""POLICY.md never reports a protection that is not there."""


def test_policy_page_ineffective_mechanisms_are_marked_until_corrected(project):
    def list_marked_mechanisms():
        project.run_maestro("regen")
        [row] = [line for line in project.read("maestro/POLICY.md").splitlines() if line.startswith("| [RUL-002]")]
        return [item.split("`")[1] for item in row.split("•") if "not enforced" in item]

    project.write("README.md", "")
    project.write_ruling(2, "deny command `mcp__db__drop`, `mcp`", "deny path `vendor/**`", "test `README.md`")
    assert list_marked_mechanisms() == ["mcp__db__drop", "README.md"]
    project.configure(orchestrator={"testCmd": {"backend": "python3 -m doctest README.md"}})
    assert list_marked_mechanisms() == ["mcp__db__drop"]
