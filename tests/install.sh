#!/usr/bin/env bash
# Installs the last commit from a git URL, and traces a real program with it away from the checkout.
set -euo pipefail
# shellcheck source=scripts/setup.bash
source "$(dirname "$0")/../scripts/setup.bash"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cargo install --quiet --locked --git "file://$root" --root "$scratch" --target-dir "$target/install" cltrace

cd "$scratch"
export XDG_CACHE_HOME=$scratch/cache
bin/cltrace record -q -- clinfo >/dev/null
LD_PRELOAD=$(bin/cltrace library-path) CLTRACE_OUTPUT=preloaded.json clinfo >/dev/null
bin/cltrace log clinfo.cltrace >log
grep -q 'CL_DEVICE_NAME' log
grep -q '"name":"clGetDeviceInfo"' preloaded.json
echo "install from git: ok"
