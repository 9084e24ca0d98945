# shellcheck shell=bash
# What the scripts share. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck disable=SC2034
BUILD_PACKAGES=(gcc libc6-dev make meson pkgconf libdpdk-dev libinih-dev libjansson-dev libmnl-dev
    libpcap-dev libsodium-dev libxxhash-dev libcmocka-dev libhiredis-dev libevent-dev
    libcurl4-openssl-dev libncurses-dev libjs-chart.js libsystemd-dev)
# shellcheck disable=SC2034
RELEASE_OPTIONS=(-Dbuildtype=release -Ddebug=true -Db_lto=true)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Sets AS_ROOT to the words that run a command as root. $1 says why root is needed.
find_root() {
    AS_ROOT=()
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "$1 needs root, and there is no sudo; run this as root"
        AS_ROOT=(sudo)
    fi
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

apt_as_root() {
    find_root "apt-get $1"
    "${AS_ROOT[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 \
        "$@" >&2
}

# One broken source fails the update, though Debian's own lists arrive.
update_package_lists() {
    apt_as_root update || true
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "${0##*/}: this is not Debian, so these must be installed already: $*" >&2
        return
    fi
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    find_root "installing ${missing[*]}"
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    apt_as_root install -y --no-install-recommends "${missing[@]}"
}

# Puts Debian's Redis server on PATH. The redis-server package would also start a service, but it
# holds only a link to this program in redis-tools, which acts as the name that it is called by.
provide_redis_server() {
    install_packages redis-tools
    mkdir -p "$ROOT/build/tools"
    ln -sf /usr/bin/redis-check-rdb "$ROOT/build/tools/redis-server"
    PATH=$ROOT/build/tools:$PATH
}

# provide_programs PACKAGE PATH...
# Puts programs of a Debian package on PATH without installing it, which would start its service.
# Each PATH is a file in the package, such as usr/bin/etcd. The libraries must be installed.
provide_programs() {
    local package=$1 tools=$ROOT/build/tools program missing=()
    shift
    [[ $PATH == "$tools":* ]] || PATH=$tools:$PATH
    for program; do
        [[ -x /$program ]] && mkdir -p "$tools" && ln -sf "/$program" "$tools"
        command -v "${program##*/}" >/dev/null || missing+=("./$program")
    done
    ((${#missing[@]} > 0)) || return 0
    command -v apt-get >/dev/null || die "this is not Debian, so install $package first"
    echo "Unpacking $package into build/tools" >&2
    local scratch
    mkdir -p "$tools"
    scratch=$(mktemp -d "$tools/unpack.XXXXXX")
    (
        trap 'rm -rf "$scratch"' EXIT
        cd "$scratch" || exit
        download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
        "${download[@]}" 2>/dev/null || { update_package_lists && "${download[@]}"; } || exit
        dpkg-deb --fsys-tarfile ./*.deb | tar -x "${missing[@]}" && mv "${missing[@]}" "$tools"
    ) || die "cannot unpack $package"
}

# configure FOLDER [meson options]
configure() {
    local folder=$ROOT/$1 log
    shift
    [[ -f $folder/build.ninja && $(cat "$folder/options" 2>/dev/null) == "$*" ]] && return
    local again=()
    [[ -f $folder/build.ninja ]] && again=(--reconfigure)
    log=$(meson setup "${again[@]}" "$@" "$folder" "$ROOT" 2>&1) || die "$log"
    echo "$*" >"$folder/options"
}

# configure_sanitized FOLDER SANITIZERS [compiler flags]
# With Clang, which has libFuzzer.
configure_sanitized() {
    CC="$(command -v ccache || true) clang" configure "$1" -Doptimization=1 -Db_sanitize="$2" \
        -Db_lto=false -Db_lundef=false -Dc_args="-fno-sanitize-recover=all ${*:3}"
}

# A stage is a function stage_NAME. Ends the script unless each name is a stage's.
check_stages() {
    local stage
    for stage; do
        declare -F "stage_$stage" >/dev/null ||
            die "no stage '$stage'; use any of: $(all_stages | paste -sd ' ')"
    done
}

all_stages() {
    compgen -A function stage_ | sed 's/^stage_//'
}

run_stages() {
    local stage
    for stage; do
        echo "== $stage (at ${SECONDS} s)"
        "stage_$stage"
    done
    echo "== passed in ${SECONDS} s"
}
