"""What the tests of `check` share."""
import json

from support import fragtrace

REGISTRY = "scenarios/registry.c"
HABITS = "gate/habits.c"
OPTIMISED = "gate/optimised.c"


def check(*arguments, status=0, **options):
    """The result of `fragtrace check --json`."""
    result = json.loads(fragtrace("check", "--json", *arguments, status=status, **options).stdout)
    assert result["exit_status"] == status
    return result


def baseline_of(path, *command):
    check("--baseline", path, "--update", "--", *command)
    return path


def failed(result):
    """The functions listed under each check that failed."""
    return {each["name"]: [site["function"] for site in each["sites"]]
            for each in result["checks"] if not each["passed"]}
