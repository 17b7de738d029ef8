#compdef fragtrace

local -a subcommands specs
local operands runs_program dashes
# @COMMANDS@

if (( CURRENT == 2 )); then
    if [[ $PREFIX == -* ]]; then
        _arguments '--help[List the commands]' '--version[Print the version]'
    else
        _describe -t commands command subcommands
    fi
    return
fi

dashes=$words[(i)--]
if (( runs_program && dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi

shift words
(( CURRENT-- ))
case $operands in
program) _arguments -S -A '-*' $specs '*::program: _normal' ;;
process) _arguments -S $specs '1:process:_pids' '*: : ' ;;
command) _arguments -S $specs "1:command:(${(j: :)${(@)subcommands%%:*}})" ;;
file) _arguments -S $specs '*:file:_files' ;;
esac
