#!/usr/bin/env sh
# find_python.sh PROGRAM ARGUMENT...: gives the arguments to the Python that PROGRAM is or would
# start. It runs behind the command's wrappers, which may change PATH.
name=$1
shift
if ! program=$(command -v -- "$name") || [ ! -x "$program" ]; then
  case $name in *.py) exec python3 "$@" ;; esac
  echo "$name: no such program"
  exit 127
fi
case ${name##*/} in
  *.py) ;;
  python*) exec "$program" "$@" ;;
esac
read -r first_line <"$program"
# shellcheck disable=SC2086 # The line may hold several words, as in `env python3`.
case $first_line in '#!'*python*) exec ${first_line#??} "$@" ;; esac
# A shell script that stands for a Python one, as pyenv's do and pip's in a deep folder.
exec "$(dirname -- "$(readlink -f -- "$program")")/python" "$@"
