# shellcheck shell=bash disable=SC2154
# Reads a program's output, and writes the matching line of $answers to descriptor 3 whenever it
# stops at a question.
#
# Answers each question once, so that one asked again, after a refused answer, ends the install.
# That takes $1 fifths of a second.
converse() {
  local patience=$1 line='' last='' finished=false letter quiet=0 question answer
  local -A unasked
  while IFS=$'\t' read -r question answer; do
    [[ $answer != DISK ]] || answer=$device
    unasked[$question]=$answer
  done <<<"$answers"

  while true; do
    if IFS= read -r -N 1 -t 0.2 letter; then
      printf %s "$letter"
      quiet=0
      if [[ $letter == $'\n' ]]; then last=$line line=''; else line+=$letter; fi
      [[ $last != *'installed successfully'* ]] || finished=true
    elif (($? <= 128)); then
      break
    elif [[ -n $line ]]; then
      for question in "${!unasked[@]}"; do
        if [[ $line == *"$question"* ]]; then
          printf '%s\n' "${unasked[$question]}" >&3
          unset 'unasked[$question]'
          line=''
          echo
        fi
      done
      ((quiet++ < patience)) || fail "it asks what Seedbed cannot answer: $line"
    fi
  done
  "$finished" || fail "$last"
}
