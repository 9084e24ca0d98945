# shellcheck shell=bash
# Completes from each program's own --help, so it is never out of date.

_shrike_complete() {
    local word=${COMP_WORDS[COMP_CWORD]} command=("$1") choices
    if [[ ${1##*/} == shrikectl ]] && ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} == [a-z]* ]]; then
        command+=("${COMP_WORDS[1]}")
    fi
    local help
    help=$("${command[@]}" --help 2>/dev/null)
    if [[ $word == -* ]]; then
        choices=$(grep -oE -- '--[a-z][a-z-]*' <<<"$help")
    elif [[ ${1##*/} != shrikectl ]] || ((COMP_CWORD > 2)); then
        return
    elif ((COMP_CWORD == 1)); then
        choices=$(sed -nE 's/^  ([a-z]+)  .*/\1/p' <<<"$help")
    else
        choices=$(sed -nE "s/^(Usage:)? *shrikectl ${command[1]//[^a-z]/} ([a-z|]+).*/\2/p" \
            <<<"$help" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _shrike_complete shrike shrike-control shrike-gen shrikectl
