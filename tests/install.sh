#!/usr/bin/env bash
# Installs cltrace in each way that the manual gives. Each must trace a real program away from the
# checkout, for a user who is not root and whose home folder is read-only.
set -euo pipefail
# shellcheck source=scripts/setup.bash
source "$(dirname "$0")/../scripts/setup.bash"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir -m 555 "$scratch/home"
user=()
((EUID != 0)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# Takes the name of the folder in $scratch that holds bin/cltrace.
try() {
    local work
    work=$(mktemp -d "$scratch/work.XXXX")
    chmod 777 "$work"
    "${user[@]}" env -i -C "$work" HOME="$scratch/home" TMPDIR="$work" POCL_CACHE_DIR="$work/pocl" \
        PATH="$scratch/$1/bin:/usr/bin:/bin" bash -euo pipefail <<'END'
cltrace record -q -- clinfo >/dev/null
cltrace log clinfo.cltrace >log
grep -q CL_DEVICE_NAME log
LD_PRELOAD=$(cltrace library-path) CLTRACE_OUTPUT=preloaded.json clinfo >/dev/null
grep -q '"name":"clGetDeviceInfo"' preloaded.json
END
    echo "$1: ok"
}

packaged() {
    grep -- "$1" "$scratch/packages"
}

PACKAGE_PROFILE=${PACKAGE_PROFILE:-quick} "$root/scripts/package" >"$scratch/packages"
for processor in x86_64 aarch64; do
    mkdir "$scratch/$processor"
    tar -C "$scratch/$processor" --strip-components=1 -xzf "$(packaged "$processor-linux.tar.gz$")"
    for file in bin/cltrace lib/cltrace/libcltrace.so; do
        readelf --wide --version-info "$scratch/$processor/$file" >"$scratch/versions"
        newest=$(grep -oP 'Name: GLIBC_\K[0-9.]+' "$scratch/versions" | sort -V | tail -1)
        [[ $newest == 2.17 ]] || { echo "$file for $processor needs glibc $newest" && exit 1; }
        [[ $(readelf --notes "$scratch/$processor/$file") == *"Build ID"* ]]
        # A symbol that has no version was not found in that glibc.
        readelf --wide --dyn-syms "$scratch/$processor/$file" |
            awk '$5 == "GLOBAL" && $7 == "UND" && $8 !~ /@/ { print; exit 1 }'
    done
    grep -q 'File: libgcc_s.so.1' "$scratch/versions"
done
# An Arm kernel may have pages of 64 KiB.
readelf --wide --segments "$scratch"/aarch64/{bin/cltrace,lib/cltrace/libcltrace.so} |
    awk '$1 == "LOAD" && $NF != "0x10000" { print; exit 1 }'

wheel=$(packaged "$(uname -m).whl$")
tools=$target/test-python/bin
/usr/bin/python3 -m venv --without-pip "$scratch/pip"
"$tools/pip" --python "$scratch/pip/bin/python" install --quiet --disable-pip-version-check --no-index "$wheel"
try pip
(
    cd "$scratch"
    pip/bin/cltrace record -q -o marked.cltrace -- pip/bin/python -B "$root/tests/programs/marked.py"
    [[ $(pip/bin/cltrace report marked.cltrace) == *raises* ]]
    test -s pip/include/cltrace.h -a -e pip/lib/python*/site-packages/cltrace/py.typed
)
PIPX_HOME=$scratch/pipx PIPX_BIN_DIR=$scratch/pipx/bin PIPX_MAN_DIR=$scratch/pipx/man PIP_NO_INDEX=1 UV_OFFLINE=1 \
    "$tools/pipx" install --quiet "$wheel"
try pipx
UV_CACHE_DIR=$scratch/uv UV_TOOL_DIR=$scratch/uv/tools "$tools/uvx" --quiet --offline --python /usr/bin/python3 \
    --from "$wheel" cltrace record -q -o "$scratch/uvx.cltrace" -- clinfo >/dev/null
[[ $("$scratch/pip/bin/cltrace" log "$scratch/uvx.cltrace") == *CL_DEVICE_NAME* ]]
echo "uvx: ok"

try "$(uname -m)"
dpkg-deb --extract "$(packaged "$(dpkg --print-architecture).deb$")" "$scratch/deb"
try deb/usr
[[ $("$scratch/deb/usr/bin/cltrace" library-path) == "$scratch/deb/usr/lib/cltrace/libcltrace.so" ]]
test -s "$scratch/deb/usr/include/cltrace.h"
zgrep -q 'timeout' "$scratch/deb/usr/share/man/man1/cltrace-record.1.gz"
grep -q -e '--device-timing' "$scratch/deb/usr/share/bash-completion/completions/cltrace"

# These two show that the sources are complete, so they need no optimised build.
install_from() {
    # Cargo takes these sources never to change, and would use what it built from earlier ones.
    env -C "$root" cargo clean --quiet --locked --target-dir "$target/install" \
        -p cltrace -p cltrace-schema -p cltrace-loader-shim
    cargo install --quiet --debug --root "$scratch/$1" --target-dir "$target/install" "${@:2}"
    try "$1"
}
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false
# A repository of its own, since the checkout may be shallow or have changes.
git init --quiet "$scratch/repository"
in_repository=(git -C "$root" --git-dir "$scratch/repository/.git" --work-tree "$root" -c user.name=test -c user.email=)
"${in_repository[@]}" add Cargo.toml Cargo.lock fuzz schema loader-shim src viewer
"${in_repository[@]}" commit --quiet --no-gpg-sign --no-verify --message sources
install_from git --locked --git "file://$scratch/repository" cltrace

cargo package --quiet --locked --allow-dirty --no-verify --manifest-path "$root/Cargo.toml" \
    --target-dir "$scratch/packed"
mkdir -p "$scratch/crates/.cargo"
for crate in "$scratch"/packed/package/*.crate; do tar -C "$scratch/crates" -xzf "$crate"; done
# The three crates find each other here, as they would in a registry.
cat >"$scratch/crates/.cargo/config.toml" <<END
[patch.crates-io]
cltrace-schema = { path = "cltrace-schema-$(version)" }
cltrace-loader-shim = { path = "cltrace-loader-shim-$(version)" }
END
cd "$scratch/crates"
install_from crate --path "cltrace-$(version)"
