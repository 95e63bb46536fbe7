# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it changes to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The corpus beside the checkout may be read-only.
export PYTHONDONTWRITEBYTECODE=1
# Otherwise onnxruntime reports its use to its makers.
export ORT_DISABLE_TELEMETRY=1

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

# Prints the path of a Python of the given version, such as 3.9, from pyenv or the PATH.
find_python() {
  local candidate
  for candidate in "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "python$1" python3; do
    if "$candidate" --version 2>/dev/null | grep -qF "Python $1."; then
      command -v "$candidate"
      return
    fi
  done
  echo "Python $1 is neither in pyenv nor on the PATH." >&2
  return 1
}

# Exports a variable, unless it is set, as the Python of an environment in the user's cache. The arguments are the
# variable, the environment's name, the version of Python, and the requirements.
use_environment() {
  local variable=$1 venv=${XDG_CACHE_HOME:-$HOME/.cache}/msverify/$2 python requirements=("${@:4}")
  [[ -z ${!variable:-} ]] || return 0
  if [[ ! -x $venv/bin/python || $(cat "$venv/installed.txt" 2>/dev/null) != "${requirements[*]}" ]]; then
    echo "Installing $4 in $venv" >&2
    python=$(find_python "$3")
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir "${requirements[@]}" >&2
    echo "${requirements[*]}" >"$venv/installed.txt"
  fi
  export "$variable=$venv/bin/python"
}

# The two real releases that the tests compare. Each takes about 3 GB.
use_mindspore() {
  use_environment MSVERIFY_MINDSPORE_2_0_0 mindspore-2.0.0 3.9 mindspore==2.0.0 decorator 'numpy<1.24' 'pillow<10'
  use_environment MSVERIFY_MINDSPORE_2_10_0 mindspore-2.10.0 3.11 mindspore==2.10.0 decorator 'numpy<2'
}

# A peer of the benchmark.
use_torch() {
  use_environment MSVERIFY_TORCH torch 3.11 torch==2.13.0 numpy==2.4.6
}

# Exports MSVERIFY_ACL_INCLUDE, unless it is set, as the AscendCL headers of the torch-npu wheel. Needs use_python.
use_acl_headers() {
  [[ -z ${MSVERIFY_ACL_INCLUDE:-} ]] || return 0
  local home=${XDG_CACHE_HOME:-$HOME/.cache}/msverify/torch-npu-2.14.0 work
  if [[ ! -d $home ]]; then
    mkdir -p "${home%/*}"
    work=$(mktemp -d "$home.XXXXXX")
    if ! python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: torch-npu==2.14.0 \
      --dest "$work" >&2; then
      rm -rf "$work"
      echo "The torch-npu wheel could not be fetched, so the check against its headers is skipped." >&2
      return 0
    fi
    python -m zipfile --extract "$work"/*.whl "$work"
    mv -T "$work/torch_npu/include" "$home"
    rm -rf "$work"
  fi
  export MSVERIFY_ACL_INCLUDE=$home
}

# Runs the modules of scripts/tests that match a pattern, one on each core. Each prints when it has finished.
run_python_tests() {
  # shellcheck disable=SC2016
  find scripts/tests -maxdepth 1 -name "$1" -printf '%f\n' | sort | xargs -n 1 -P "$(nproc)" bash -c '
    output=$(python -m unittest discover --start-directory scripts/tests --pattern "$0" 2>&1) && status=0 || status=1
    printf "%s\n%s\n\n" "$0" "$output"
    exit "$status"'
}

step() {
  printf '\n== %s\n' "$*"
}
