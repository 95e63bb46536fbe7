# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it changes to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The corpus beside the checkout may be read-only.
export PYTHONDONTWRITEBYTECODE=1

# Installs the missing packages of the named groups of scripts/packages.txt.
install_packages() {
  local group package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so scripts/packages.txt is taken to be installed." >&2
    return
  fi
  while read -r group package; do
    [[ -n $group && " $* " == *" $group "* ]] || continue
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done <scripts/packages.txt
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Puts a Python environment with scripts/requirements.txt first on the PATH. MSVERIFY_VENV says where it lives.
use_python() {
  local venv=${MSVERIFY_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/msverify/venv}
  if ! cmp -s scripts/requirements.txt "$venv/requirements.txt" || [[ ! -x $venv/bin/python ]]; then
    install_packages python
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r scripts/requirements.txt >&2
    cp scripts/requirements.txt "$venv/requirements.txt"
  fi
  PATH=$venv/bin:$PATH
}

step() {
  printf '\n== %s\n' "$*"
}
