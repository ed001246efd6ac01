#!/bin/bash
# Builds release archives and Debian packages into dist/.
# Usage: deploy/dist.sh [OS/ARCH]...   VERSION overrides the version.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --match 'v*' 2>/dev/null || echo "v0.0.0+g$(git rev-parse --short HEAD)")}
version=${version#v}
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 linux/arm darwin/amd64 darwin/arm64 windows/amd64
out=${OUT:-$PWD/dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

# package BINARY DEBIAN_ARCH
package() {
	local root=$work/deb-$2
	install -D "$1" "$root/usr/bin/varve"
	install -D -m 0644 deploy/varve.service "$root/usr/lib/systemd/system/varve.service"
	install -D -m 0644 deploy/varve.json5 "$root/etc/varve/varve.json5"
	install -D -m 0644 LICENSE "$root/usr/share/doc/varve/copyright"
	cp -R README.md CHANGELOG.md docs "$root/usr/share/doc/varve"
	install -D -t "$root/DEBIAN" deploy/debian/postinst deploy/debian/prerm
	echo /etc/varve/varve.json5 >"$root/DEBIAN/conffiles"
	cat >"$root/DEBIAN/control" <<-END
		Package: varve
		Version: $version
		Architecture: $2
		Maintainer: The varve authors
		Depends: passwd
		Section: net
		Priority: optional
		Description: storage and replication server for Zenoh networks
		 One binary in place of zenohd, its storage manager, its backends and its
		 REST plugin.
	END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/varve_${version}_$2.deb"
}

for target; do
	os=${target%/*} arch=${target#*/}
	name=varve-$version-$os-${arch/%arm/armv7}
	mkdir "$work/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch GOARM=7 go build -o "$work/$name/" -trimpath \
		-ldflags "-s -w -X github.com/varve-io/varve/internal/version.release=v$version" ./cmd/varve
	cp -R README.md CHANGELOG.md LICENSE docs "$work/$name"
	if [ "$os" = windows ]; then
		(cd "$work" && zip -qr - "$name") >"$out/$name.zip"
	else
		tar -C "$work" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
	fi
	if [ "$os" = linux ]; then
		package "$work/$name/varve" "${arch/%arm/armhf}"
	fi
done
(cd "$out" && sha256sum varve?"$version"* >SHA256SUMS)
