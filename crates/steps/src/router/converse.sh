# shellcheck shell=bash disable=SC2154
# Reads a program's output, and writes the matching line of $answers to descriptor 3 whenever it
# stops at a question.
#
# Answers each question once, so that one asked again, after a refused answer, ends the install.
# That takes $1 fifths of a second.
converse() {
  local patience=$1 line='' said='' letter quiet=0 question answer
  local -A unasked
  while IFS=$'\t' read -r question answer; do
    [[ $answer != DISK ]] || answer=$device
    unasked[$question]=$answer
  done <<<"$answers"

  while true; do
    if IFS= read -r -N 1 -t 0.2 letter; then
      printf %s "$letter"
      quiet=0
      said+=$letter
      if [[ $letter == $'\n' ]]; then line=''; else line+=$letter; fi
    elif (($? <= 128)); then
      break
    elif [[ -n $line ]]; then
      for question in "${!unasked[@]}"; do
        if [[ $line == *"$question"* ]]; then
          printf '%s\n' "${unasked[$question]}" >&3
          unset 'unasked[$question]'
          line='' said=''
          echo
        fi
      done
      ((quiet++ < patience)) || fail "it asks what Seedbed cannot answer: $line"
    fi
  done
  # The installer names the cause, and then talks of cleaning up.
  said=${said#*'Unable to install VyOS: '}
  [[ $said == *'installed successfully'* ]] || fail "${said%%'Cleaning up'*}"
}
