# shellcheck shell=bash
# Completes from each program's own --help, so it is never out of date.

_shrike_complete() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local help commands='' command='' earlier choices=''
    help=$("$1" --help 2>/dev/null)
    if [[ ${1##*/} == shrikectl ]]; then
        commands=$(sed -nE 's/^  ([a-z]+)  .*/\1/p' <<<"$help")
        # Options such as --node may come before the command.
        for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
            if [[ $'\n'$commands$'\n' == *$'\n'"$earlier"$'\n'* ]]; then
                command=$earlier
                help=$("$1" "$command" --help 2>/dev/null)
                break
            fi
        done
    fi
    if [[ $word == -* ]]; then
        choices=$(grep -oE -- '--[a-z][a-z-]*' <<<"$help")
    elif [[ -z $command && $previous != --node ]]; then
        choices=$commands
    elif [[ $previous == "$command" ]]; then
        choices=$(sed -nE "s/^(Usage:)? *shrikectl $command ([a-z]+).*/\2/p" <<<"$help")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _shrike_complete shrike shrike-control shrike-gen shrikectl
