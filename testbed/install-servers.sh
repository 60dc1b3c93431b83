#!/bin/sh
# Gets the servers and clients that the tests run and this machine lacks: Debian's packages when run
# as root, or else PostgreSQL from conda-forge, into .servers. It never fails: a test that still
# lacks its program says what to install. Trino is fetched by testbed/trino.py, with micromamba.
# With the argument "compiler", it gets only what Pyfhel's build needs.

has() { command -v "$1" >/dev/null 2>&1; }
has_postgres() { has initdb || [ -x .servers/bin/initdb ] || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; }
has_headers() { python3 -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'; }

install() {
    [ $# -gt 0 ] && [ "$(id -u)" = 0 ] && has apt-get || return 0
    echo "Installing $*" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

missing=
if [ "${1:-}" = compiler ]; then
    has c++ || missing="$missing g++"
    has_headers || missing="$missing python3-dev"
    # shellcheck disable=SC2086
    install $missing
    exit 0
fi

has_postgres || missing="$missing postgresql"
has mariadbd || [ -x /usr/sbin/mariadbd ] || missing="$missing mariadb-server"
has javac || missing="$missing default-jdk-headless"
[ -e /usr/share/java/postgresql.jar ] || missing="$missing libpostgresql-jdbc-java"
has curl || missing="$missing curl"
has chromium || missing="$missing chromium"
has promtool || missing="$missing prometheus"
has systemd-analyze || missing="$missing systemd"

# shellcheck disable=SC2086
install $missing
if ! has_postgres && has micromamba; then
    echo "Installing PostgreSQL into .servers" >&2
    micromamba create --quiet --yes --prefix "$PWD/.servers" --channel conda-forge postgresql
fi
exit 0
