# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the top of the source tree.

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." || exit
top=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cgperf

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

step() {
	printf '\n== %s\n' "$*" >&2
}

need_root() {
	[ "$(id -u)" = 0 ] || die "this needs root: sudo $0"
}

# wanted_packages USER...: Build-Depends, and those lines of tests/packages.
wanted_packages() {
	echo build-essential
	sed -n '/^Build-Depends:/,/^[^ ]/{s/^Build-Depends://;/^[^ ]/!p}' debian/control |
		tr , '\n' | awk 'NF { sub(/-compat$/, "", $1); sub(/:native$/, "", $1); print $1 }'
	awk -v users=" $* " 'index(users, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
		tests/packages
}

# install_packages USER...
# Debian would start the servers among them on every interface, now and at each
# boot. The tests start their own, on loopback.
install_packages() (
	local package missing=() policy=/usr/sbin/policy-rc.d

	for package in $(wanted_packages "$@"); do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	step "installing ${missing[*]}"
	if [ ! -e $policy ]; then
		trap 'rm -f /usr/sbin/policy-rc.d' EXIT
		printf '#!/bin/sh\nexit 101\n' >$policy
		chmod +x $policy
	fi
	export DEBIAN_FRONTEND=noninteractive
	apt-get -qq update
	apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null

	[ -d /run/systemd/system ] || return 0
	for package in "${missing[@]}"; do
		case $package in
		collectd-core) systemctl disable collectd ;;
		graphite-carbon) systemctl disable carbon-cache ;;
		nginx-light) systemctl disable nginx ;;
		docker.io) systemctl disable docker.service docker.socket ;;
		lxc) systemctl disable lxc lxc-net lxc-monitord ;;
		libvirt-daemon-system)
			systemctl disable libvirtd libvirt-guests libvirtd{,-ro,-admin}.socket \
				virt{log,lock}d{,-admin}.socket
			;;
		slurmd | slurmctld) systemctl disable "$package" munge ;;
		influxdb | prometheus | containerd | redis-server | postgresql) systemctl disable "$package" ;;
		esac
	done
)

# conda_tool NAME [PACKAGE [FOLDER]]: prints the path of a program that Debian 12
# lacks, or has too old, and takes it from conda-forge if micromamba is there.
conda_tool() {
	local home=$cache/${3:-$1}

	if [ ! -x "$home/bin/$1" ] && command -v micromamba >/dev/null; then
		micromamba create -y -q -p "$home" -c conda-forge "${2:-$1}" >&2
	fi
	PATH=$home/bin:$PATH command -v "$1"
}

# quietly NAME COMMAND...: the output goes to build/NAME.log, and is shown only if
# the command fails.
quietly() {
	local log=$top/build/$1.log

	mkdir -p "$top/build"
	"${@:2}" >"$log" 2>&1 || {
		tail -n 40 "$log" >&2
		die "$2 failed; see $log"
	}
}

# configure_build NAME [CONFIGURE_OPTION]...: prepares build/NAME, once.
configure_build() {
	local dir=$top/build/$1

	[ ! -e config.status ] || die "the source tree is configured itself: run make distclean"
	[[ configure -nt configure.ac && Makefile.in -nt Makefile.am ]] || quietly "$1" autoreconf -fi
	mkdir -p "$dir"
	[ -e "$dir/Makefile" ] || quietly "$1" env -C "$dir" ../../configure "${@:2}"
}

# What sudo has made must not keep the tree's owner from building.
give_back_build() {
	[ "$(id -u)" != 0 ] ||
		chown -fR --reference=. build build-aux autom4te.cache aclocal.m4 configure \
			configured.h.in Makefile.in || true
}

# make_in NAME [TARGET]...: runs make in build/NAME. Where ccache is installed, it
# reuses what any checkout has compiled from the same source.
make_in() {
	local status=0

	(PATH=/usr/lib/ccache:$PATH CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$top CCACHE_NOHASHDIR=1 \
		quietly "$1" make -C "build/$1" -j"$(nproc)" "${@:2}") || status=$?
	# clangd looks in build/.
	[ -e build/compile_commands.json ] || ln -sf "$1/compile_commands.json" build/
	give_back_build
	return $status
}

# build NAME [CONFIGURE_OPTION]...: builds everything in build/NAME.
build() {
	configure_build "$@"
	make_in "$1"
}
