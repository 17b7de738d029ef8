"""Pressing Tab in real shells."""
import pytest

from manual import commands
from support import BUILD, need, run, wait_until

BASH_FILE = BUILD / "share/bash-completion/completions/fragtrace"
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], f"source '{BASH_FILE}'"),
    "zsh": (["zsh", "-f"], f"fpath=('{BUILD}/share/zsh/site-functions' $fpath); autoload compinit; compinit -u -D"),
}
COMPLETIONS = {
    "rep": "report",
    "--vers": "--version",
    "help wha": "help whatif",
    "report my": r"report my\ run.frag",
    "report --js": "report --json",
    "report --json my": r"report --json my\ run.frag",
    "report x --at pe": "report x --at peak",
    "report x --at=pe": "report x --at=peak",
    "report x --at=peak --js": "report x --at=peak --json",
    "report x --debug-dir sy": "report x --debug-dir symbols/",
    "export x --format fol": "export x --format folded",
    "record --no-w": "record --no-wait",
    "record -o my": r"record -o my\ run.frag",
    "record -o x -- sha512s": "record -o x -- sha512sum",
    "record sha512s": "record sha512sum",
    "record -- cat my": r"record -- cat my\ run.frag",
    "check --update -- sha512s": "check --update -- sha512sum",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(shell, tmp_path):
    def tmux(*arguments):
        return run(need("tmux"), "-f", "/dev/null", "-S", "tmux", *arguments, cwd=tmp_path).stdout

    def line_ending_in(end):
        lines = tmux("capture-pane", "-p").splitlines()
        return next((line for line in lines if line.endswith(end) and line.startswith("ready>")), None)

    (program, *flags), setup = SHELLS[shell]
    (tmp_path / "my run.frag").touch()
    (tmp_path / "symbols").mkdir()
    (tmp_path / "syllables").touch()
    tmux("new-session", "-d", "-x", "200", "env", "HISTFILE=/dev/null", need(program), *flags)
    try:
        tmux("send-keys", f"{setup}; PS1='ready''> '; set -o emacs", "Enter")
        wait_until(lambda: line_ending_in(">"), "the prompt")
        completed = {}
        for number, typed in enumerate(COMPLETIONS):
            tmux("send-keys", "C-u", f"fragtrace {typed}", "Tab", f"@{number}")
            line = wait_until(lambda: line_ending_in(f"@{number}"), typed)
            completed[typed] = line.removeprefix("ready> fragtrace ").split("@")[0].strip()
    finally:
        tmux("kill-server")
    assert completed == COMPLETIONS


def test_bash_offers_exactly_the_options_of_each_command():
    for name, command in commands().items():
        script = f'source "$0"; COMP_WORDS=(fragtrace {name} --); COMP_CWORD=2; _fragtrace fragtrace --'
        offered = run("bash", "-c", script + '; echo "${COMPREPLY[@]}"', BASH_FILE).stdout.split()
        assert sorted(offered) == sorted(f"--{option['name']}" for option in command["options"])
