# shellcheck shell=bash
# Shared by the scripts: installs what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}

# Installs those of these Debian packages that are not there.
need_packages() {
    local missing=() package sudo=()
    if ! command -v dpkg-query >/dev/null; then
        echo "note: this is not Debian or Ubuntu, so install the equivalents of: $*" >&2
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "installing ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

need_rust() {
    PATH=$PATH:$HOME/.cargo/bin
    command -v cargo >/dev/null && return
    echo "installing Rust with rustup" >&2
    need_packages curl ca-certificates
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
}

# A compiler, OpenCL's headers and loader, and PoCL where the machine has no driver.
need_opencl() {
    need_packages gcc libc6-dev ocl-icd-opencl-dev
    compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || need_packages pocl-opencl-icd
}

# Makes the Python environment $target/$1 hold the packages that the file $2 lists.
need_python_environment() {
    local folder=$target/$1
    cmp -s "$2" "$folder/installed.txt" && return
    need_packages python3-venv
    /usr/bin/python3 -m venv --clear "$folder"
    "$folder/bin/pip" install -q --disable-pip-version-check -r "$2" >&2
    cp "$2" "$folder/installed.txt"
}

version() {
    sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml"
}

build_release() {
    need_rust
    cargo build --release --locked --manifest-path "$root/Cargo.toml" >&2
}

# Makes `cargo` able to build for a target. Where micromamba is at hand, that takes conda-forge's compiler, since a
# standard library works only with the compiler that built it.
need_rust_target() {
    local prefix
    prefix=$(realpath -m "$target/rust-$1")
    need_rust
    if [[ -d $(rustc --print target-libdir --target "$1") ]]; then
        return
    elif command -v micromamba >/dev/null; then
        [[ -x $prefix/bin/cargo ]] ||
            micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge {rust,"rust-std-$1"}=1.94.0 >&2
        PATH=$prefix/bin:$PATH
    else
        rustup target add "$1" >&2
    fi
}

# Building it takes minutes, so conda-forge's package is taken where micromamba is at hand.
need_cargo_deny() {
    local prefix
    prefix=$(realpath -m "$target/cargo-deny")
    PATH=$prefix/bin:$PATH
    if command -v cargo-deny >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge cargo-deny=0.19 >&2
    else
        cargo install --locked --root "$prefix" cargo-deny@^0.19 >&2
    fi
}

# The browser driver, and the viewer's type checker and linters.
need_node_tools() {
    command -v npm >/dev/null || need_packages nodejs npm
    cmp -s "$root/package-lock.json" "$root/node_modules/installed.json" && return
    npm --prefix "$root" ci --silent --no-audit --no-fund >&2
    cp "$root/package-lock.json" "$root/node_modules/installed.json"
}
