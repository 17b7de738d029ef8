# Completion for fragtrace in bash. It works with or without the bash-completion package.
# shellcheck shell=bash

# Offers what compgen finds for the current word.
_fragtrace_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

# $1: a kind of value. Readline itself completes file names, since it knows how to quote them.
_fragtrace_value() {
    case $1 in
    file) compopt -o default ;;
    folder) compopt -o dirnames ;;
    words\ *) _fragtrace_offer -W "${1#words }" ;;
    command) _fragtrace_offer -W "${!operands[*]}" ;;
    process) _fragtrace_offer -W "$(cd /proc && echo [0-9]*)" ;;
    program)
        compopt -o default
        [[ $current == */* ]] || _fragtrace_offer -c
        ;;
    esac
}

_fragtrace() {
    local -A operands=() after_dashes=() options=()
    # @COMMANDS@

    local current=$2 command=${COMP_WORDS[1]} kind expected="" word key dashes="" i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        [[ $current != -* ]] || _fragtrace_offer -W "--help --version"
        _fragtrace_value command
        return
    fi
    [[ $command && ${operands[$command]-} ]] || return 0

    kind=${operands[$command]}
    for ((i = 2; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $expected ]]; then
            # Bash makes three words of --name=value.
            [[ $word == = ]] || expected=""
        elif [[ ! $dashes && $word == -- ]]; then
            dashes=yes kind=${after_dashes[$command]-$kind}
        elif [[ ! $dashes && $word == -* ]]; then
            expected=${options["$command $word"]-}
            expected=${expected#flag}
        elif [[ $kind == program ]]; then
            if declare -F _command_offset >/dev/null; then
                _command_offset "$i"
            else
                _fragtrace_value file
            fi
            return
        fi
    done

    if [[ ! $expected && ! $dashes && $current == -* ]]; then
        for key in "${!options[@]}"; do
            [[ $key != "$command --"* || ${key#* } != "$current"* ]] || COMPREPLY+=("${key#* }")
        done
    else
        _fragtrace_value "${expected:-$kind}"
    fi
}

complete -F _fragtrace fragtrace
