# Checks every change to the lab. It needs no secret, and reaches no machine.
# Set the repository variable SEEDBED_GIT to the address that you installed Seedbed from.
name: seedbed
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install Seedbed
        env:
          SEEDBED_GIT: ${{ vars.SEEDBED_GIT }}
        run: cargo install --locked --git "${SEEDBED_GIT:?set this repository variable}" seedbed
      - run: seedbed check --format github
      - run: seedbed render --check
