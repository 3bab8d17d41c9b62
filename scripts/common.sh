# shellcheck shell=bash
# Sourced by the scripts here and by .ci/run.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
JOBS=${JOBS:-$(nproc)}

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# configure FOLDER [CMAKE_OPTION...]. A folder that exists keeps the generator it was made with.
configure() {
    local folder=$1
    shift
    CMAKE_GENERATOR=Ninja cmake -S "$ROOT" -B "$folder" --log-level=WARNING "$@"
}

# compile FOLDER [TARGET...]
compile() {
    local folder=$1
    shift
    cmake --build "$folder" --parallel "$JOBS" ${1:+--target "$@"}
}
